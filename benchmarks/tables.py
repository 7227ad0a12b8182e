"""A table with a row for each method, and in each cell the mean and every seed's figure."""

import argparse
import json
import statistics
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from benchmarks import machine, process
from mcpjax.runs.experiments import interval

EVAL_SEED = 100
Figures = dict[str, float]


class Runs:
    """Trains each run once. Its time is kept beside it, so tables can share runs."""

    def __init__(self, root: Path, flags: Sequence[str]) -> None:
        self._root, self._flags = root, flags

    def trained(self, name: str, seed: int, command: str, *flags: object) -> tuple[Path, float]:
        out = self._root / name / f"seed-{seed}"
        timing = out.with_suffix(".seconds")
        if not timing.exists():
            if out.exists():
                sys.exit(f"{out} was not finished, and a resumed run cannot be timed. Remove it.")
            with tempfile.TemporaryDirectory() as cache:
                given = (*command.split(), *flags, "--seed", seed, "--out", out, *self._flags)
                finished = process.train(*given, cache=cache)
            out.with_suffix(".gb").write_text(str(finished.peak_gb))
            timing.write_text(str(finished.seconds))
        return out, float(timing.read_text())

    def peak_gb(self, run: Path) -> float:
        return float(run.with_suffix(".gb").read_text())


def evaluated(run: Path, *flags: object) -> Figures:
    command = (sys.executable, "-m", "mcpjax", "eval", run, "--json", "--seed", EVAL_SEED, *flags)
    return dict(json.loads(process.measured(*command).stdout))


def headline(run: Path, *flags: object) -> Figures:
    scores = evaluated(run, *flags)
    shown = ("return_mean", "cost_mean", "unguarded_cost_mean", "coverage_cells")
    return {name.removesuffix("_mean"): scores[name] for name in shown if name in scores}


Table = tuple[Sequence[str], Callable[[Runs, str, int], Figures]]
"""The rows' names, and what measures one row for one seed."""


def cell(values: Sequence[float]) -> str:
    """With five seeds or more, it has Student's 95% interval too."""
    largest = max(map(abs, values))
    digits = 0 if largest >= 100 else 1 if largest >= 10 else 2 if largest >= 1 else 3
    each = " / ".join(f"{x:,.{digits}f}" for x in values)
    mean = statistics.mean(values)
    margin = f" ± {interval(values)[1] - mean:,.{digits}f}" if len(values) >= 5 else ""
    return f"{mean:,.{digits}f}{margin} ({each})"


def main(tables: Mapping[str, Table], description: str | None) -> None:
    parser = argparse.ArgumentParser(description=description, allow_abbrev=False)
    parser.add_argument("table", choices=tables)
    parser.add_argument("--rows", nargs="+", help="only these")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--keep", type=Path, help="a folder to keep the runs in, and to reuse")
    arguments, flags = parser.parse_known_args()
    rows, measure = tables[arguments.table]
    if not set(arguments.rows or rows) <= set(rows):
        parser.error(f"the rows are: {', '.join(rows)}")
    print(machine.describe(), flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        runs = Runs(arguments.keep or Path(scratch), flags)
        for row in arguments.rows or rows:
            seeds = [measure(runs, row, seed) for seed in arguments.seeds]
            cells = (f"{name} {cell([each[name] for each in seeds])}" for name in seeds[0])
            print(f"| {row} | {' | '.join(cells)} |", flush=True)
