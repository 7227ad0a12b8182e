"""Training speed of this checkout against another's: python -m benchmarks.side_by_side CHECKOUT

Each trains in a process of its own, and the two take turns at every update. So both have all
cores, and both meet the same disturbances.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

RECIPES = {
    "ant-mcp": {},
    "go1-joystick": {},
    "point-buttons": {"instinct": "pretrained:point-instinct"},
    "stack-2-bricks": {},
}
TRAINER = """
import json, sys, mcpjax

def wait(row):
    print(row["steps_per_second"], flush=True)
    return not sys.stdin.readline()

quiet = {"eval": {"every": 0}, "log": {"progress": False, "checkpoint_seconds": 1e6}}
mcpjax.train(sys.argv[1], "run", callback=wait, **quiet, **json.loads(sys.argv[2]))
"""


def measure(checkouts: list[Path], recipe: str, updates: int) -> list[list[float]]:
    """Return a row for each update but the first, with each checkout's steps/s."""
    with tempfile.TemporaryDirectory() as theirs, tempfile.TemporaryDirectory() as ours:
        processes = [
            subprocess.Popen(
                [sys.executable, "-c", TRAINER, recipe, json.dumps(RECIPES[recipe])],
                cwd=folder,
                env=os.environ | {"PYTHONPATH": str(checkout.resolve())},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            )
            for checkout, folder in zip(checkouts, (theirs, ours), strict=True)
        ]
        for process in processes:
            process.stdout.readline()
        rows = [[_update(process) for process in processes] for _ in range(updates)]
        for process in processes:
            process.communicate()
    return rows


def _update(process: subprocess.Popen) -> float:
    print(file=process.stdin, flush=True)
    return float(process.stdout.readline())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--recipes", nargs="+", choices=RECIPES, default=list(RECIPES))
    parser.add_argument("--updates", type=int, default=60)
    arguments = parser.parse_args()
    print("| recipe | their steps/s | our steps/s | median ratio |\n|---|---|---|---|")
    for recipe in arguments.recipes:
        rows = measure([arguments.checkout, Path(__file__).parents[1]], recipe, arguments.updates)
        theirs, ours = map(statistics.median, zip(*rows, strict=True))
        ratio = statistics.median(own / other for other, own in rows)
        print(f"| {recipe} | {theirs:,.0f} | {ours:,.0f} | {ratio:.3f} |", flush=True)


if __name__ == "__main__":
    main()
