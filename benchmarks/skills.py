"""Skill discovery on the Ant, and a selector over those skills against flat PPO."""

from functools import partial

import gymnasium
import numpy as np

import mcpjax
from benchmarks import tables
from benchmarks.runs import EVAL_SEED, Metrics, Runs

GOALS, FURTHEST, NEAR, GOAL_STEPS = 64, 20.0, 3.0, 200
FLAT_WAYPOINTS = (
    "--task.reward sparse --task.episode-steps 300 --steps 5.5M --ppo.gamma 0.99 "
    "--ppo.gae-lambda 0.95 --policy.initial-std 0.8 --ppo.entropy-bonus 0.005 --ppo.envs 128 "
    "--ppo.minibatches 4 --ppo.learning-rate 2.5e-3 --ppo.final-rate-fraction 0.1 "
    "--ppo.target-std 0 --ppo.final-entropy-fraction 1 --eval.every 1M --eval.episodes 16"
)
"""This is the hierarchy's task, with a longer horizon and more noise than a dense reward needs."""


def goals_reached(policy: mcpjax.Policy) -> float:
    """Return the share of goals, uniform in a disc, that the Ant ends near to in Ant-v5."""
    share, turn = np.random.default_rng(EVAL_SEED).random((2, GOALS, 1))
    goals = FURTHEST * share**0.5 * np.hstack([np.cos(2 * np.pi * turn), np.sin(2 * np.pi * turn)])
    flags = {"include_cfrc_ext_in_observation": False}
    flags["exclude_current_positions_from_observation"] = False
    envs = [gymnasium.make("Ant-v5", **flags) for _ in goals]
    obs = np.array([env.reset(seed=EVAL_SEED + i)[0] for i, env in enumerate(envs)])
    running = set(range(GOALS))
    for _ in range(GOAL_STEPS):
        skill = policy.skill_towards(obs[:, :2], goals)
        actions, _ = policy.predict(obs[:, 2:], deterministic=True, skill=skill)
        for i in sorted(running):
            obs[i], _, fell, *_ = envs[i].step(actions[i])
            if fell:
                running.remove(i)
    return float(np.mean(np.linalg.norm(obs[:, :2] - goals, axis=1) <= NEAR))


def discovery(recipe: str, runs: Runs, seed: int, continuous: bool = False) -> Metrics:
    run = runs.trained(recipe, seed)
    metrics = {"cells visited": run.evaluate(48)["coverage_cells"]}
    if continuous:
        metrics["goals reached, %"] = 100 * goals_reached(mcpjax.load(run.path))
    return metrics | run.cost()


def selector(recipe: str, skills: str, metric: str, runs: Runs, seed: int) -> Metrics:
    run = runs.trained(recipe, seed, skills=runs.trained(skills, seed))
    return {"result": run.evaluate(128)[metric]} | run.cost()


def flat_gather(runs: Runs, seed: int) -> Metrics:
    run = runs.trained("ant-gather-flat", seed)
    return {"result": run.evaluate(128)["return_mean"]} | run.cost()


def flat_waypoints(runs: Runs, seed: int) -> Metrics:
    run = runs.trained("ant-mlp --task.name ant-waypoints", seed, *FLAT_WAYPOINTS.split())
    return {"result": run.evaluate(128, "--task.episode-steps=1000")["waypoints_mean"]} | run.cost()


AGILE = "ant-skills-agile"
TABLES = {
    "skills": {
        "`ant-skills`: 16 skills by METRA": partial(discovery, "ant-skills"),
        "`ant-skills-diayn`: 16 skills by DIAYN": partial(discovery, "ant-skills-diayn"),
        f"`{AGILE}`: continuous skills by METRA": partial(discovery, AGILE, continuous=True),
    },
    "hierarchy": {
        "waypoints reached: `ant-hierarchy`": partial(
            selector, "ant-hierarchy", "ant-skills", "waypoints_mean"
        ),
        "waypoints reached: flat PPO": flat_waypoints,
        "return in Gather: `ant-gather-hierarchy`": partial(
            selector, "ant-gather-hierarchy", AGILE, "return_mean"
        ),
        "return in Gather: flat PPO": flat_gather,
    },
}

if __name__ == "__main__":
    tables.main(TABLES, __doc__)
