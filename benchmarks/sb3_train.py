"""Stable-Baselines3's PPO on one of our tasks. It needs both packages installed."""

from stable_baselines3 import PPO
from stable_baselines3.common.evaluation import evaluate_policy


def main() -> None:
    model = PPO("MlpPolicy", "mcpjax.envs:mcpjax/point-goal-v0", seed=0)
    for steps in (0, 60_000):
        model.learn(steps)
        mean, std = evaluate_policy(model, model.get_env(), 8)
        print(f"after {steps:,} steps: return {mean:.1f} +- {std:.1f} over 8 episodes")


if __name__ == "__main__":
    main()
