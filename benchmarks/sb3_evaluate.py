"""Stable-Baselines3's `evaluate_policy` on our policy. It needs both packages installed."""

import argparse

import gymnasium
import numpy as np
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

import mcpjax


def ant_heading_east() -> gymnasium.Env:
    """Gymnasium's own reward is the one for the heading 0."""
    env = gymnasium.make("Ant-v5", include_cfrc_ext_in_observation=False)
    space = gymnasium.spaces.Box(-np.inf, np.inf, (29,), np.float64)
    return gymnasium.wrappers.TransformObservation(env, lambda obs: np.r_[obs, 1, 0], space)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", nargs="?", default="pretrained:ant-mcp")
    policy = mcpjax.load(parser.parse_args().run)
    mean, std = evaluate_policy(policy, make_vec_env(ant_heading_east, 4, seed=0), 16)
    print(f"return {mean:,.0f} +- {std:,.0f} over 16 episodes")


if __name__ == "__main__":
    main()
