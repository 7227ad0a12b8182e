"""The MCP paper's tasks: a new gate, against fine-tuning and against PPO from scratch.

Fine-tuning starts from the same primitives, and trains them with the new gate. PPO from scratch
gets as many steps as the gate and the primitives together.
"""

from functools import partial

import numpy as np

import mcpjax
from benchmarks import tables
from benchmarks.runs import Metrics, Runs, Trained

EPISODES = 128
HALF_RETURN = 300
"""This is half of the most that an episode can earn."""
FINE_TUNING = "--policy.explore actions --policy.initial-std 0.2 --ppo.target-std 0.16"
FINE_TUNING += " --ppo.learning-rate 0.002"


def steps_to_half(run: Trained) -> float:
    """Return the steps at which the mean training return of ten updates first passes it."""
    rows = [row for row in mcpjax.Run(run.path).metrics if "episode_return" in row]
    means = np.convolve([row["episode_return"] for row in rows], np.ones(10) / 10, "valid")
    return next(
        (x["step"] for x, y in zip(rows[9:], means, strict=True) if y > HALF_RETURN), np.inf
    )


def evaluated(run: Trained) -> Metrics:
    found = run.evaluate(EPISODES)
    return {
        "success, %": 100 * found["success_rate"],
        "return": found["return_mean"],
        "steps to a return of 300, millions": steps_to_half(run) / 1e6,
        "power, W": found["power_mean"],
        "foot slip, m/s": found["foot_slip_mean"],
    } | run.cost()


def reused(command: str, flags: str, runs: Runs, seed: int) -> Metrics:
    primitives = runs.trained("biped-primitives", seed)
    return evaluated(runs.trained(command, seed, *flags.split(), primitives=primitives))


def from_scratch(task: str, runs: Runs, seed: int) -> Metrics:
    command = f"biped-scratch --task.name {task}"
    return evaluated(runs.trained(command, seed, "--steps=18M", "--eval.every=4.5M"))


def rows(task: str) -> tables.Table:
    return {
        f"`{task}`: a new gate": partial(reused, task, ""),
        f"`{task}`: fine-tuning": partial(reused, f"{task} --trains gate primitives", FINE_TUNING),
        f"`{task}`: from scratch": partial(from_scratch, task),
    }


if __name__ == "__main__":
    tables.main({"biped": {**rows("biped-dribble"), **rows("biped-carry")}}, __doc__)
