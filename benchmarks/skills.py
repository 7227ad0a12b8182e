"""Tables of skill coverage, of fine-tuning, and of the hierarchy against flat PPO.

Each run is timed from launch to exit with an empty compilation cache. Its best policy is then
scored by `mcpjax eval`, on starts that training did not use to choose it.
"""

import json
from pathlib import Path

import gymnasium
import numpy as np

import mcpjax
from benchmarks.tables import Figures, Runs, Table, evaluated, main

CAR = {
    "ppo": "car-skills",
    "sac": "car-skills-sac",
    "ppo-no-novelty": "car-skills --discovery.novelty 0",
    "sac-no-novelty": "car-skills-sac --discovery.novelty 0",
}
DISCRIMINATORS = {
    name: f"car-skills --steps 2M --discovery.{setting} {name}"
    for setting, names in (
        ("bound", ("ba", "nce", "interpolated", "tuba", "nwj")),
        ("discriminator", ("linear", "separable", "concat")),
    )
    for name in names
}
ANT = {"metra": "ant-skills", "diayn": "ant-skills --discovery.objective mi"}
# The hierarchy's task, with a longer horizon and more noise than a dense reward needs.
FLAT = (
    "ant-mlp --task.name ant-waypoints --task.reward sparse --task.episode-steps 300 "
    "--ppo.gamma 0.99 --ppo.gae-lambda 0.95 --policy.initial-std 0.8 --ppo.entropy-bonus 0.005 "
    "--ppo.envs 128 --ppo.minibatches 4 --ppo.learning-rate 2.5e-3 --ppo.final-rate-fraction 0.1 "
    "--ppo.target-std 0 --ppo.final-entropy-fraction 1 --eval.every 1M --eval.episodes 16"
)
BUDGETS = {
    "": ("", "", ""),
    # Annealed over so few steps, flat PPO has stopped learning before it meets a waypoint.
    "short": ("--steps 1.5M", "--steps 0.5M --eval.every 250k", "--ppo.final-rate-fraction 0.67"),
}
"""More flags for the skills, the selector and flat PPO."""


def coverage(runs: Runs, name: str, command: str, seed: int) -> Figures:
    run, seconds = runs.trained(name, seed, command)
    scores = evaluated(run)
    figures = {"cells": scores["coverage_cells"], "entropy": scores["state_entropy"]}
    if "skill_accuracy" in scores:
        figures["accuracy, %"] = 100 * scores["skill_accuracy"]
    return figures | {"seconds": seconds}


def fine_tuned(runs: Runs, seed: int) -> Figures:
    skills, _ = runs.trained("car-ppo", seed, CAR["ppo"])
    run, seconds = runs.trained("car-finetune", seed, "car-finetune", "--init", skills)
    skill = json.loads((run / "run.json").read_text())["parts"][0]["skill"]
    before, after = gymnasium_return(skills, skill=skill), gymnasium_return(run)
    return {"the best skill": before, "fine-tuned": after, "seconds": seconds}


def gymnasium_return(run: Path, **choice: int) -> float:
    policy, env, returns = (
        mcpjax.load(run),
        gymnasium.make("MountainCarContinuous-v0"),
        np.zeros(32),
    )
    for episode in range(len(returns)):
        obs, over = env.reset(seed=episode)[0], False
        while not over:
            obs, reward, *ends, _ = env.step(policy.predict(obs, deterministic=True, **choice)[0])
            returns[episode], over = returns[episode] + float(reward), any(ends)
    return float(returns.mean())


def waypoints(runs: Runs, row: str, seed: int) -> Figures:
    method, _, budget = row.partition("-")
    skill_flags, selector_flags, flat_flags = BUDGETS[budget]
    skills, skill_seconds = runs.trained(f"ant-metra{budget}", seed, f"ant-skills {skill_flags}")
    command = f"ant-hierarchy {selector_flags}"
    run, seconds = runs.trained(f"ant-hierarchy{budget}", seed, command, "--skills", skills)
    steps = sum(mcpjax.Run(each).metrics[-1]["step"] for each in (skills, run))
    seconds += skill_seconds
    if method == "flat":
        command = f"{FLAT} {flat_flags}"
        run, seconds = runs.trained(f"ant-flat{budget}", seed, command, "--steps", steps)
    reached = evaluated(run, "--task.episode-steps", 1000)["waypoints_mean"]
    return {"waypoints": reached, "million steps": steps / 1e6, "seconds": seconds}


TABLES: dict[str, Table] = {
    "car": (list(CAR), lambda runs, row, seed: coverage(runs, f"car-{row}", CAR[row], seed)),
    "critics": (
        list(DISCRIMINATORS),
        lambda runs, row, seed: coverage(runs, row, DISCRIMINATORS[row], seed),
    ),
    "finetune": (["car-finetune"], lambda runs, row, seed: fine_tuned(runs, seed)),
    "ant": (list(ANT), lambda runs, row, seed: coverage(runs, f"ant-{row}", ANT[row], seed)),
    "hierarchy": (["hierarchy", "flat", "hierarchy-short", "flat-short"], waypoints),
}


if __name__ == "__main__":
    main(TABLES, __doc__)
