"""Seconds from launch to the first update, before and after a change of two settings.

    python -m benchmarks.start go1-joystick task.push --baseline CHECKOUT

The second argument is a float setting of the task. It and the learning rate are changed by a tenth.
"""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import machine, process
from benchmarks.turns import HERE

STARTS = """
import json, os, sys, tempfile, time
recipe, key, imports, settings, launched, factors = json.loads(sys.argv[1])
import mcpjax
for path in imports:
    sys.path.append(os.path.dirname(path))
    __import__(os.path.basename(path).removesuffix(".py"))

def stop(row):
    print(time.time() - launched)
    return True

for factor in factors:
    changed = {name: factor * settings[name] for name in (key, "ppo.learning_rate")}
    with tempfile.TemporaryDirectory() as folder:
        mcpjax.train(recipe, folder, callback=stop, log={"progress": False}, **settings | changed)
    launched = time.time()
"""


def measure(checkout: Path, *arguments: object) -> list[float]:
    """Return the seconds with an empty cache, in a new process, and within that process."""
    with tempfile.TemporaryDirectory() as cache:
        printed = ""
        for factors in ([1.0], [1.1, 1.2]):
            given = json.dumps([*arguments, time.time(), factors])
            finished = process.measured(
                sys.executable, "-c", STARTS, given, cache=cache, cwd=checkout
            )
            printed += finished.stdout
    return list(map(float, printed.split()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipe")
    parser.add_argument("setting", metavar="task.SETTING")
    parser.add_argument("--value", type=float, default=1.0, help="the setting's first value")
    parser.add_argument("--import", dest="imports", nargs="+", default=[], metavar="FILE")
    parser.add_argument("--settings", type=json.loads, default={}, help="others, as JSON")
    parser.add_argument("--baseline", type=Path, metavar="CHECKOUT")
    arguments = parser.parse_args()
    settings = {arguments.setting: arguments.value, "ppo.learning_rate": 0.002} | arguments.settings
    imports = [str(Path(path).resolve()) for path in arguments.imports]
    print("| checkout | empty cache | changed, in a new process | changed, in one process |")
    print("|---|---|---|---|")
    for checkout in filter(None, (arguments.baseline, HERE)):
        seconds = measure(checkout, arguments.recipe, arguments.setting, imports, settings)
        print(f"| {checkout} | {' | '.join(f'{x:.1f}' for x in seconds)} |", flush=True)
    print(machine.describe())


if __name__ == "__main__":
    main()
