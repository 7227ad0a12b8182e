"""What skills cost: discovery against plain PPO, and a hierarchy over few skills and many.

The runs take turns, and a figure is the median steps/s of their updates.
"""

import statistics
import tempfile
from pathlib import Path
from typing import Any

import mcpjax
from benchmarks import machine

ROUNDS = 2
QUIET = {"eval.every": 0, "log.progress": False}


def compare(root: Path, runs: dict[str, tuple[str, dict[str, Any]]], steps: int) -> None:
    """Each round extends every run by `steps`."""
    for turn in range(1, ROUNDS + 1):
        for name, (recipe, settings) in runs.items():
            mcpjax.train(recipe, root / name, steps=turn * steps, **QUIET, **settings)
    rates = {
        name: statistics.median(row["steps_per_second"] for row in mcpjax.Run(root / name).metrics)
        for name in runs
    }
    first = next(iter(rates.values()))
    for name, rate in rates.items():
        print(f"| {name} | {rate:,.0f} | {rate / first:.0%} |", flush=True)


def main() -> None:
    print(machine.describe())
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        for task, steps in (("car", 400_000), ("ant", 80_000)):
            runs = {
                f"{task}, {objective}": (f"{task}-skills", {"discovery.objective": objective})
                for objective in ("none", "mi", "metra")
            }
            compare(root, runs, steps)
        hierarchies = {}
        for count in (4, 64):
            settings = {"discovery.skills": count, "steps": 4096}
            skills = mcpjax.train("ant-skills", root / str(count), **QUIET, **settings)
            hierarchies[f"a hierarchy over {count}"] = ("ant-hierarchy", {"skills": skills})
        compare(root, hierarchies, 100_000)


if __name__ == "__main__":
    main()
