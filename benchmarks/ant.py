"""The Ant with headings, evaluated in Gymnasium's Ant-v5: MCP against an MLP, and transfer."""

import math
from functools import partial

import numpy as np

import mcpjax
from benchmarks import tables
from benchmarks.gymnasium_ant import heading_returns
from benchmarks.runs import Metrics, Runs

SOURCE = "pretrained:ant-mcp-270"
NEW_HEADINGS = np.linspace(270, 360, 33)[1::2].tolist()
TARGET = 3000
TRIED = (*range(16, 64, 8), 80, *range(100, 600, 50), *range(600, 2001, 200))
"""A policy is evaluated at these thousands of steps, until one reaches the target."""
SHORT = "--steps 2M --ppo.envs 128 --ppo.minibatches 4 --ppo.gae-lambda 0.8 --ppo.target-std 0"
"""The Ant's recipes are tuned for a long run. These settings learn more from few steps."""
FINE_TUNING = f"--init {SOURCE} --ppo.schedule exponential --ppo.final-rate-fraction 0.05"
SCRATCH = (
    "--ppo.epochs 4 --ppo.learning-rate 2.5e-3 --ppo.final-rate-fraction 0.1 "
    "--ppo.entropy-bonus 0.01 --ppo.final-entropy-fraction 1"
)
"""Of the settings that were tried from scratch, these passed the target soonest."""


def four_headings(recipe: str, runs: Runs, seed: int) -> Metrics:
    run = runs.trained(recipe, seed)
    returns = heading_returns(mcpjax.load(run.path), (0, 90, 180, 270), episodes=32).mean(axis=1)
    return {"return": returns.mean(), "on its worst heading": returns.min()} | run.cost()


def new_headings(recipe: str, flags: str, every: str, runs: Runs, seed: int) -> Metrics:
    command = f"{recipe} --task.heading-range 270 360"
    run = runs.trained(command, seed, *f"{flags} --eval.every 0 --log.policy-every {every}".split())

    def mean_return(which: int | str, episodes: int = 1) -> float:
        return heading_returns(mcpjax.Run(run.path).policy(which), NEW_HEADINGS, episodes).mean()

    saved = sorted(int(path.stem) for path in run.path.glob("policies/[0-9]*.npz"))
    tried = dict.fromkeys(next((x for x in saved if x >= 1000 * k), saved[-1]) for k in TRIED)
    needed = next((step for step in tried if mean_return(step) >= TARGET), math.inf)
    final = {"final return": mean_return("latest", episodes=2)}
    return {f"thousand steps to a return of {TARGET:,}": needed / 1000} | final | run.cost()


TABLES = {
    "ant": {f"`{recipe}`": partial(four_headings, recipe) for recipe in ("ant-mcp", "ant-mlp")},
    "transfer": {
        "a new gate, `ant-transfer`": partial(
            new_headings, "ant-transfer", f"--primitives {SOURCE}", "8k"
        ),
        "fine-tuning": partial(new_headings, "ant-mcp", f"{SHORT} {FINE_TUNING}", "8k"),
        "an MLP from scratch": partial(new_headings, "ant-mlp", f"{SHORT} {SCRATCH}", "50k"),
    },
}

if __name__ == "__main__":
    tables.main(TABLES, __doc__)
