"""The MCP paper's tasks: a new gate, against fine-tuning and against PPO from scratch.

Fine-tuning starts from the same primitives, and trains them with the new gate. PPO from scratch
gets as many steps as the gate and the primitives together.
"""

import functools
from pathlib import Path

import numpy as np

import mcpjax
from benchmarks import tables
from benchmarks.tables import Figures, Runs
from mcpjax.config.recipes import load_recipe

EPISODES = 128
HALF_RETURN = 300
"""Half of the most that an episode can earn."""
FINE_TUNING = "--trains gate primitives --policy.explore actions --policy.initial-std 0.2 "
FINE_TUNING += "--ppo.target-std 0.16 --ppo.learning-rate 0.002"
SHOWN = ("return_mean", "success_rate", "action_rate_mean", "power_mean", "foot_slip_mean")


def steps_of(recipe: str) -> int:
    return int(load_recipe(recipe).settings("cpu")["steps"])


def steps_to_half(run: Path) -> float:
    """Return the steps at which the mean training return of ten updates first passes it."""
    rows = [row for row in mcpjax.Run(run).metrics if "episode_return" in row]
    means = np.convolve([row["episode_return"] for row in rows], np.ones(10) / 10, "valid")
    return next(
        (x["step"] for x, y in zip(rows[9:], means, strict=True) if y > HALF_RETURN), np.inf
    )


def measure(task: str, runs: Runs, row: str, seed: int) -> Figures:
    if row == "scratch":
        steps = steps_of(task) + steps_of("biped-primitives")
        command, earlier = f"biped-scratch --task.name {task} --steps {steps}", 0.0
        run, seconds = runs.trained(f"{task}-{row}", seed, command, "--eval.every", steps // 4)
    else:
        primitives, earlier = runs.trained("biped-primitives", seed, "biped-primitives")
        command = task if row == "gate" else f"{task} {FINE_TUNING}"
        run, seconds = runs.trained(f"{task}-{row}", seed, command, "--primitives", primitives)
    scores = tables.evaluated(run, "--episodes", EPISODES)
    figures = {name.removesuffix("_mean"): scores[name] for name in SHOWN if name in scores}
    figures["million steps to half"] = steps_to_half(run) / 1e6
    return figures | {"minutes": (earlier + seconds) / 60, "GB": runs.peak_gb(run)}


if __name__ == "__main__":
    rows, names = ("gate", "fine-tuning", "scratch"), ("heading", "dribble", "carry")
    tables.main({x: (rows, functools.partial(measure, f"biped-{x}")) for x in names}, __doc__)
