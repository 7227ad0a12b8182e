"""The speed of whole training on each CPU engine, and the seconds until the first update.

Run it on a quiet Linux machine. The trainers take turns at every update, so that all of them meet
the same disturbances.
"""

import argparse
import statistics
import sys
import tempfile
import time

from benchmarks import machine, process, tables
from benchmarks.runs import Metrics
from benchmarks.turns import Trainer, take_turns

RECIPES = ("ant-mcp", "go1-joystick", "g1-joystick")
UPDATES = 12
FIRST_UPDATE = """
import sys, tempfile, time
import mcpjax

def stop(row):
    print(time.time())
    return True

with tempfile.TemporaryDirectory() as folder:
    mcpjax.train(sys.argv[1], folder, callback=stop, log={"progress": False})
"""


def rates(recipe: str) -> Metrics:
    """Return the median steps per second of the first updates."""
    cores = f"{machine.cores()} cores"
    trainers = {
        f"`vector` on {cores}, steps/s": Trainer(recipe, {"engine": "vector"}),
        "`vector` on 1 core, steps/s": Trainer(recipe, {"engine": "vector"}, cores=1),
        f"`native` on {cores}, steps/s": Trainer(recipe, {"engine": "native"}),
    }
    columns = zip(*take_turns(list(trainers.values()), UPDATES), strict=True)
    return dict(zip(trainers, map(statistics.median, columns), strict=True))


def start_up(recipe: str) -> Metrics:
    """Return the seconds from launch to the end of the first update."""
    found = {}
    with tempfile.TemporaryDirectory() as cache:
        for name in ("first start, s", "later starts, s"):
            launched = time.time()
            ended = process.measured(sys.executable, "-c", FIRST_UPDATE, recipe, cache=cache)
            found[name] = float(ended.stdout) - launched
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--recipes", nargs="+", default=RECIPES)
    tables.add_out_flag(parser)
    arguments = parser.parse_args()
    file = arguments.out / "speed.json"
    for recipe in arguments.recipes:
        tables.record(file, "benchmarks.speed", f"`{recipe}`", rates(recipe) | start_up(recipe))
    print(tables.markdown(file))


if __name__ == "__main__":
    main()
