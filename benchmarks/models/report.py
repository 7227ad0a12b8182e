"""The measurements as a Markdown table, and as a summary."""

import statistics
from collections.abc import Callable
from typing import Any

from benchmarks import tables

Measured = dict[str, Any]
"""What `measure` returns for one model. A process that failed has only an `error`."""

HEADINGS = tables.grid(
    (
        *("model", "dofs", "within 1e-4", "of stable steps", "unconverged"),
        *("`vector`, steps/s", "`native`, steps/s", "ratio", "compiling, s", "memory, GB"),
    ),
    rows=(),
)


def row(name: str, found: Measured) -> str:
    if "error" in found:
        return f"| {name} | | failed: {found['error']} |"
    if found["refused"]:
        return f"| {name} | {found['dofs']} | refused: {', '.join(found['refused'])} |"
    overflowed = f" ({found['overflowed']} overflowed)" if found["overflowed"] else ""
    cells = (
        *(name, found["dofs"], f"{found['close']:.1%}", f"{found['close_if_stable']:.1%}"),
        f"{found['unconverged']}{overflowed}",
        *(f"{found['vector']:,.0f}", f"{found['native']:,.0f}", f"{_ratio(found):.1f}"),
        *(f"{found['compile_seconds']:.1f}", f"{found['peak_gb']:.2f}"),
    )
    return f"| {' | '.join(map(str, cells))} |"


def table(models: dict[str, Measured]) -> str:
    return "\n".join([HEADINGS, *(row(name, models[name]) for name in sorted(models))])


def summary(models: dict[str, Measured]) -> str:
    accepted = {name: found for name, found in models.items() if "vector" in found}
    rows = {"models accepted": f"{len(accepted)} of {len(models)}"}
    return tables.grid(("measure", "result"), (rows | _summary_of(accepted)).items())


def _summary_of(accepted: dict[str, Measured]) -> dict[str, str]:
    if not accepted:
        return {}

    def spread(values: dict[str, float], worst: Callable[..., str], form: str) -> str:
        median, name = statistics.median(values.values()), worst(values, key=values.get)
        return f"median {median:{form}}, and at worst {values[name]:{form}} ({name})"

    def column(key: str) -> dict[str, float]:
        return {name: found[key] for name, found in accepted.items()}

    agreeing = sum(share >= 0.99 for share in column("close_if_stable").values())
    failing = ", ".join(name for name, found in sorted(accepted.items()) if found["check"])
    ratios = {name: _ratio(found) for name, found in accepted.items()}
    rows = {
        "models with 99% of their stable steps within 1e-4": f"{agreeing} of {len(accepted)}",
        "models that fail the check before training": failing or "none",
        "speed, in times that of `native`": spread(ratios, min, ".1f"),
        "tracing and compiling, s": spread(column("compile_seconds"), max, ".1f"),
        "peak memory, GB": spread(column("peak_gb"), max, ".2f"),
    }
    if gains := {k: x["vector"] / x["baseline"] for k, x in accepted.items() if x.get("baseline")}:
        rows[f"speed against the baseline, on {len(gains)} models"] = spread(gains, min, ".2f")
    return rows


def _ratio(found: Measured) -> float:
    return found["vector"] / found["native"]
