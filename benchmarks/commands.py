"""The seconds that `check`, `eval` and `render` take, with an empty cache and then with that cache.

python -m benchmarks.commands --baseline CHECKOUT
"""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks import machine, process
from benchmarks.turns import HERE

COMMANDS = (
    "check go1-joystick",
    "eval pretrained:go1-joystick --episodes 16",
    "render pretrained:go1-joystick --steps 100 --out {folder}/video.html",
)


def seconds(command: str, checkout: Path) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        words = [
            sys.executable,
            "-m",
            "mcpjax",
            *(x.format(folder=folder) for x in command.split()),
        ]
        return [process.measured(*words, cache=folder, cwd=checkout).seconds for _ in range(2)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--baseline", type=Path, metavar="CHECKOUT")
    checkouts = list(filter(None, (HERE, parser.parse_args().baseline)))
    print(f"{machine.describe()}\n| command | {' | '.join(map(str, checkouts))} |")
    for command in COMMANDS:
        cells = (", ".join(f"{x:.1f}" for x in seconds(command, at)) for at in checkouts)
        print(f"| {command.split()[0]} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
