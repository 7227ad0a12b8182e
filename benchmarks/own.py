"""The general recipes on a robot that is not ours, and on environments of other libraries."""

from pathlib import Path

from benchmarks.tables import Figures, Runs, Table, headline, main

IMPORT = ("--import", Path(__file__).parent.parent / "examples/tripod.py")
XY = "--discovery.features xy"
TRIPOD = {"mlp": "mlp", "mcp": "mcp", "skills": f"skills {XY}", "hierarchy": f"hierarchy {XY}"}
TRIPOD |= {"guarded": "guarded"}


def tripod(runs: Runs, row: str, seed: int) -> Figures:
    run, seconds = runs.trained(f"tripod-{row}", seed, TRIPOD[row], "--task.name=tripod", *IMPORT)
    return headline(run, *IMPORT) | {"seconds": seconds}


def borrowed(runs: Runs, row: str, seed: int) -> Figures:
    run, seconds = runs.trained(row.replace(":", "-"), seed, "mlp", "--task.name", row)
    return headline(run) | {"seconds": seconds}


TABLES: dict[str, Table] = {
    "tripod": (list(TRIPOD), tripod),
    "borrowed": (["brax:inverted_pendulum", "playground:CartpoleBalance"], borrowed),
}

if __name__ == "__main__":
    main(TABLES, __doc__)
