"""g1-tracking on each CSV file in a folder, and as one policy on all of them.

    python -m benchmarks.tracking FOLDER clips --task.fps 60

Each row's policy plays its clips from their starts, under noise, randomisation and pushes.
"""

import functools
import sys
from pathlib import Path

from benchmarks import tables
from benchmarks.tables import Figures, Runs

EPISODES = 128
TOGETHER = "--steps 36M --eval.every 9M"


def measure(folder: Path, runs: Runs, row: str, seed: int) -> Figures:
    command = f"g1-tracking {TOGETHER}" if row == "all" else "g1-tracking"
    clip = folder if row == "all" else folder / f"{row}.csv"
    run, seconds = runs.trained(row, seed, command, "--task.clip", clip)
    scores = tables.evaluated(run, "--episodes", EPISODES)
    shown = ("success_rate", "body_error_mean", "base_error_mean")
    figures = {name: x for name, x in scores.items() if name.endswith(shown[0]) or name in shown}
    return figures | {"minutes": seconds / 60, "GB": runs.peak_gb(run)}


if __name__ == "__main__":
    if not (sys.argv[1:] and (folder := Path(sys.argv.pop(1))).is_dir()):
        sys.exit(__doc__)
    rows = (*sorted(file.stem for file in folder.glob("*.csv")), "all")
    tables.main({"clips": (rows, functools.partial(measure, folder))}, __doc__)
