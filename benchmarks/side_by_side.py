"""Training speed against another checkout's: python -m benchmarks.side_by_side CHECKOUT

Each trains its own version of a recipe, but for any --settings. They take turns at every update.
With --cores 1 2, each is also compared with itself on one core.
"""

import argparse
import json
import statistics
from pathlib import Path

from benchmarks.turns import HERE, Trainer, take_turns

RECIPES = {
    "ant-mcp": {},
    "go1-joystick": {},
    "point-buttons": {"instinct": "pretrained:point-instinct"},
    "stack-2-bricks": {},
}


def median_ratio(rows: list[list[float]], above: int, below: int) -> float:
    return statistics.median(row[above] / row[below] for row in rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--recipes", nargs="+", default=list(RECIPES))
    parser.add_argument("--updates", type=int, default=60)
    parser.add_argument("--cores", type=int, nargs="+", default=[0], help="0 for all")
    parser.add_argument("--import", dest="imports", nargs="+", default=[], metavar="FILE")
    parser.add_argument("--settings", type=json.loads, default={}, help="as JSON")
    arguments = parser.parse_args()
    print(
        "| recipe | cores | their steps/s | ours | ratio | theirs and ours against the first row |"
    )
    print("|---|---|---|---|---|---|")
    for recipe in arguments.recipes:
        settings = RECIPES.get(recipe, {}) | arguments.settings
        trainers = [
            Trainer(recipe, settings, checkout, cores, arguments.imports)
            for cores in arguments.cores
            for checkout in (arguments.checkout, HERE)
        ]
        rows = take_turns(trainers, arguments.updates)
        rates = [statistics.median(column) for column in zip(*rows, strict=True)]
        for index, cores in enumerate(arguments.cores):
            theirs, ours = 2 * index, 2 * index + 1
            print(
                f"| {recipe} | {cores or 'all'} | {rates[theirs]:,.0f} | {rates[ours]:,.0f} "
                f"| {median_ratio(rows, ours, theirs):.2f} "
                f"| {median_ratio(rows, theirs, 0):.2f}, {median_ratio(rows, ours, 1):.2f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
