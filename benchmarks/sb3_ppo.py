"""Stable-Baselines3's default PPO on Ant-v5. It runs in an environment of its own."""

import json
import sys
import time

import stable_baselines3
from stable_baselines3.common.env_util import make_vec_env

UPDATES = 6


def main(envs: int) -> None:
    model = stable_baselines3.PPO("MlpPolicy", make_vec_env("Ant-v5", envs, seed=0), seed=0)
    per_update = envs * model.n_steps
    model.learn(per_update)  # As with ours, the first update is not timed.
    began = time.perf_counter()
    model.learn(UPDATES * per_update, reset_num_timesteps=False)
    rate = (model.num_timesteps - per_update) / (time.perf_counter() - began)
    print(json.dumps({"steps_per_second": rate, "version": stable_baselines3.__version__}))


if __name__ == "__main__":
    main(int(sys.argv[1]))
