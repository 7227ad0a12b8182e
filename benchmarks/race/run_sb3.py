"""Stable-Baselines3's PPO with its defaults, on Ant-v5."""

from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env

from benchmarks.race.referee import Referee

referee = Referee("stable-baselines3", "torch", "gymnasium", "mujoco")
seed, envs = referee.entry["seed"], 4  # One, its default, is slower.
model = PPO("MlpPolicy", make_vec_env("Ant-v5", envs, seed=seed), seed=seed)
while True:
    model.learn(envs * model.n_steps, reset_num_timesteps=False)
    referee.after_update(model.num_timesteps, lambda obs: model.predict(obs, deterministic=True)[0])
