"""Fill the tables in docs/results/ from the JSON files that the benchmarks wrote."""

import json
import re
from pathlib import Path

from benchmarks import tables
from benchmarks.models import report

DATA = Path(__file__).parent / "results/data"
TABLE = re.compile(r"(<!-- table: ([\w-]+) -->\n).*?(<!-- end -->)", re.DOTALL)


def filled(page: Path) -> str:
    return TABLE.sub(lambda x: f"{x[1]}\n{_table(x[2])}\n\n{x[3]}", page.read_text("utf-8"))


def _table(name: str) -> str:
    if not name.startswith("models"):
        return tables.markdown(DATA / f"{name}.json")
    saved = json.loads((DATA / "models.json").read_text())
    if name == "models":
        return report.table(saved["models"])
    command = "python -m benchmarks.models FOLDER dm_control gymnasium --states 512 --jobs 2"
    return f"{report.summary(saved['models'])}\n\n{tables.origin(command, [saved['machine']])}"
