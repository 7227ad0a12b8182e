"""Keep measurements as JSON, and make Markdown tables from that JSON."""

import argparse
import datetime
import json
import math
import statistics
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from benchmarks import machine
from benchmarks.runs import Metrics, Runs
from mcpjax.runs.files import write_atomically

OUT = Path("runs/benchmarks")

Table = Mapping[str, Callable[[Runs, int], Metrics]]
"""For each row's label, the function that measures one seed. Its metrics name the columns."""


def record(file: Path, command: str, label: str, metrics: Metrics, seed: int | None = None) -> None:
    """Add one measurement to a table's file, in place of any with the same label and seed."""
    entry = {"row": label, "seed": seed, "date": str(datetime.date.today())}
    entry |= {"machine": machine.describe(), "metrics": {k: float(x) for k, x in metrics.items()}}
    earlier = json.loads(file.read_text())["measurements"] if file.exists() else []
    entries = {(each["row"], each["seed"]): each for each in (*earlier, entry)}
    saved = {"command": f"python -m {command}", "measurements": list(entries.values())}
    file.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(file, json.dumps(saved, indent=1) + "\n")


def markdown(file: Path) -> str:
    """Return a file's table. Cells are means, and the first metric also shows every seed."""
    saved, rows = json.loads(file.read_text()), dict[str, list[dict[str, Any]]]()
    entries = saved["measurements"]
    for entry in entries:
        rows.setdefault(entry["row"], []).append(entry)
    names = dict.fromkeys(name for entry in entries for name in entry["metrics"])
    columns = sorted(names, key=lambda name: name.startswith("mi"))  # the steps and minutes go last
    seeded = entries[0]["seed"] is not None
    body = []
    for label, found in rows.items():
        seeds = [", ".join(str(entry["seed"]) for entry in found)] * seeded
        values = ([x["metrics"][name] for x in found if name in x["metrics"]] for name in columns)
        body.append([label, *seeds, *(_cell(x, each=not i) for i, x in enumerate(values))])
    table = grid(["", *["seeds"] * seeded, *columns], body)
    return f"{table}\n\n{origin(saved['command'], (entry['machine'] for entry in entries))}"


def grid(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = (header, ["---"] * len(header), *rows)
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def origin(command: str, machines: Iterable[str]) -> str:
    return f"Measured by `{command}`, on {' and on '.join(dict.fromkeys(machines))}."


def _cell(values: Sequence[float], each: bool) -> str:
    if not values:
        return ""
    if math.inf in values:
        return "not reached"
    largest = max(map(abs, values))
    digits = 0 if largest >= 100 else 1 if largest >= 1 else 2
    digits *= not all(x.is_integer() for x in values)
    mean, *seeds = (f"{x:,.{digits}f}" for x in (statistics.mean(values), *values))
    return f"{mean} ({' / '.join(seeds)})" if each and len(seeds) > 1 else mean


def add_out_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, default=OUT, help="the folder for the JSON file")


def main(tables: Mapping[str, Table], description: str | None) -> None:
    """Measure the table that the command line names, save it as TABLE.json, and print it."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("table", choices=tables)
    parser.add_argument("--rows", nargs="+", default=[""], help="those whose labels contain these")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--runs", type=Path, default=OUT, help="the folder that keeps the runs")
    add_out_flag(parser)
    arguments = parser.parse_args()
    rows, file = tables[arguments.table], arguments.out / f"{arguments.table}.json"
    if not (chosen := [x for x in rows if any(part in x for part in arguments.rows)]):
        parser.error(f"The rows are: {'; '.join(rows)}.")
    command = f"{sys.modules['__main__'].__spec__.name} {arguments.table}"
    for label in chosen:
        for seed in arguments.seeds:
            record(file, command, label, rows[label](Runs(arguments.runs), seed), seed)
    print(markdown(file))
