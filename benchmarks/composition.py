"""Skills, and the layers over them, against flat PPO on the Ant. Use five seeds.

Each seed has its own skills, which all rows share. `mcpjax eval` scores on MuJoCo C.
"""

from pathlib import Path

import gymnasium
import numpy as np

import mcpjax
from benchmarks.tables import EVAL_SEED, Figures, Runs, Table, evaluated, main

EPISODES = "--episodes=128"
GOALS, FURTHEST, NEAR, GOAL_STEPS = 64, 20.0, 3.0, 200
LAGRANGIAN = (
    "ant-gather-hierarchy --task.hazards 8 --safety.method lagrangian "
    "--safety.penalty 0.15 --safety.cost-limit 2"
)


def skills(runs: Runs, seed: int) -> tuple[Path, float]:
    return runs.trained("ant-skills-agile", seed, "ant-skills-agile")


def goals_reached(run: Path) -> float:
    """The share of goals, uniform in a disc, that the Ant ends near to in Gymnasium's Ant-v5."""
    share, turn = np.random.default_rng(EVAL_SEED).random((2, GOALS, 1))
    goals = FURTHEST * share**0.5 * np.hstack([np.cos(2 * np.pi * turn), np.sin(2 * np.pi * turn)])
    flags = {"include_cfrc_ext_in_observation": False}
    flags["exclude_current_positions_from_observation"] = False
    policy, envs = mcpjax.load(run), [gymnasium.make("Ant-v5", **flags) for _ in goals]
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


def discovery(runs: Runs, row: str, seed: int) -> Figures:
    run, seconds = runs.trained(f"ant-skills-{row}", seed, f"ant-skills-{row}")
    goals = {"goals": goals_reached(run)} if row != "diayn" else {}
    return {"cells": evaluated(run)["coverage_cells"], **goals, "seconds": seconds}


def trained(runs: Runs, recipe: str, seed: int) -> tuple[Path, float]:
    if recipe.endswith("-flat"):
        return runs.trained(recipe, seed, recipe)
    source, earlier = skills(runs, seed)
    flag = "--primitives" if recipe.endswith("-transfer") else "--skills"
    run, seconds = runs.trained(recipe, seed, recipe, flag, source)
    return run, earlier + seconds


def gather(runs: Runs, row: str, seed: int) -> Figures:
    run, seconds = trained(runs, f"ant-gather-{row}", seed)
    return {"score": evaluated(run, EPISODES)["return_mean"], "seconds": seconds}


def maze(runs: Runs, row: str, seed: int) -> Figures:
    run, seconds = trained(runs, f"ant-maze-{row}", seed)
    return {"success": evaluated(run, EPISODES)["success_rate"], "seconds": seconds}


def safe(runs: Runs, row: str, seed: int) -> Figures:
    if row == "instinct":
        source, earlier = trained(runs, "ant-gather-instinct", seed)
        run, seconds = runs.trained(
            "ant-gather-safe", seed, "ant-gather-safe", "--instinct", source
        )
        figures = {"the instinct's own hazard steps": hazard_steps(source)}
    else:
        (source, earlier), figures = skills(runs, seed), {}
        run, seconds = runs.trained("ant-gather-lagrangian", seed, LAGRANGIAN, "--skills", source)
    scores = evaluated(run, EPISODES)
    figures |= {"score": scores["return_mean"], "cost": scores["cost_mean"]}
    return {"hazard steps": hazard_steps(run), **figures, "seconds": earlier + seconds}


def hazard_steps(run: Path) -> float:
    return mcpjax.Run(run).metrics[-1]["cumulative_cost"]


TABLES: dict[str, Table] = {
    "skills": (["continuous", "agile", "diayn"], discovery),
    "gather": (["hierarchy", "transfer", "flat"], gather),
    "maze": (["hierarchy", "flat"], maze),
    "safe": (["instinct", "lagrangian"], safe),
}

if __name__ == "__main__":
    main(TABLES, __doc__)
