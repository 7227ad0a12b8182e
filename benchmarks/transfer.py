"""Four ways to get an Ant for the headings 270 to 360, scored in Gymnasium's Ant-v5.

All but the first start from a policy that was trained on the headings 0 to 270.
"""

import argparse
import functools
import statistics
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import mcpjax
from benchmarks import machine
from benchmarks.gymnasium_ant import heading_returns

SOURCE = "pretrained:ant-mcp-270"
HEADINGS = np.linspace(270, 360, 65)[1::2]
TARGET = 3000
SAVED_EVERY = 10_000
TRIED = (10, 20, 30, 40, 60, 80, *range(100, 1000, 50), *range(1000, 10_000, 200))
"""Thousands of steps, at which a policy is scored until one reaches the target."""
SHORT = {"task.heading_range": (270, 360), "ppo.envs": 128, "ppo.minibatches": 4}
SHORT |= {"ppo.learning_rate": 2.5e-3, "ppo.final_rate_fraction": 0.1, "ppo.gae_lambda": 0.8}
SHORT |= {"ppo.target_std": 0, "ppo.final_entropy_fraction": 1}
"""The Ant's recipes are tuned for a long run. These settings learn more from few steps."""
METHODS: dict[str, tuple[str, dict[str, Any]]] = {
    # Of the settings that were tried, these reach the target in the fewest steps.
    "scratch": (
        "ant-mlp",
        SHORT | {"ppo.epochs": 4, "ppo.entropy_bonus": 0.01},
    ),
    "fine-tune": ("ant-mcp", SHORT | {"init": SOURCE}),
    "fine-tune-adaptive": ("ant-transfer", {"init": SOURCE}),
    "transfer": ("ant-transfer", {"primitives": SOURCE}),
}


def score(policy: mcpjax.Policy) -> float:
    return float(heading_returns(policy, HEADINGS.tolist(), episodes=1).mean())


def measure(run: mcpjax.Run) -> list[float]:
    """The steps to the target, and the returns at 0.1M steps, at 1M and at the end."""
    saved = sorted(int(path.stem) for path in run.path.glob("policies/[0-9]*.npz"))
    score_at = functools.cache(lambda step: score(run.policy(step)))

    def first_from(steps: int) -> int:
        return next((step for step in saved if step >= steps), saved[-1])

    tried = (first_from(1000 * thousands) for thousands in TRIED)
    needed = next((step for step in tried if score_at(step) >= TARGET), float("inf"))
    return [needed, *(score_at(first_from(steps)) for steps in (100_000, 1_000_000, saved[-1]))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--steps", default="2M")
    parser.add_argument("--keep", type=Path, help="a folder to keep the runs in; they resume")
    arguments = parser.parse_args()
    print(machine.describe())
    print(f"no training: {score(mcpjax.load(SOURCE)):,.0f}")
    print(f"| method | steps to {TARGET:,} | at 0.1M | at 1M | at the end |", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        for method in arguments.methods:
            recipe, settings = METHODS[method]
            settings = settings | {"eval.every": 0, "log.policy_every": SAVED_EVERY}
            settings["steps"] = arguments.steps
            folder, rows = (arguments.keep or Path(scratch)) / method, []
            for seed in arguments.seeds:
                run = mcpjax.train(recipe, folder / f"seed-{seed}", seed=seed, **settings)
                rows.append(measure(run))
            cells = [
                f"{statistics.mean(column):,.0f} ({' / '.join(f'{x:,.0f}' for x in column)})"
                for column in zip(*rows, strict=True)
            ]
            print(f"| {method} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
