"""The measurements as a Markdown table, and as a summary beside the project's targets."""

import statistics
from collections.abc import Iterator
from typing import Any

Measured = dict[str, Any]
"""One model's, as `measure` gives them. A process that failed has only an `error`."""

HEADINGS = (
    "| model | dofs | within 1e-4 | of stable steps | unconverged | `vector`, steps/s "
    "| `native`, steps/s | ratio | compiling, s | memory, GB |\n" + "|---" * 10 + "|"
)
RATIOS = {
    "unitree_go2": 8,
    "Go1JoystickRoughTerrain": 6,
    "unitree_g1": 4,
    "franka_emika_panda": 4,
}
"""The targets for single models, in times the speed of `native`."""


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


def summary(models: dict[str, Measured]) -> Iterator[str]:
    """Yield the lines of a table that has a row for each target."""
    accepted = {name: found for name, found in models.items() if "vector" in found}
    yield "| measure | found | target |\n|---|---|---|"
    yield f"| models accepted | {len(accepted)} of {len(models)} | |"
    if not accepted:
        return

    def worst(values: dict[str, float], pick: Any, form: str) -> str:
        name = pick(values, key=values.get)
        return f"{values[name]:{form}} ({name})"

    def column(key: str) -> dict[str, float]:
        return {name: found[key] for name, found in accepted.items()}

    shares, ratios = column("close_if_stable"), {k: _ratio(x) for k, x in accepted.items()}
    agreeing = sum(share >= 0.99 for share in shares.values())
    yield (
        f"| models with 99% of the stable steps within 1e-4 | {agreeing} of {len(accepted)}; "
        f"lowest {worst(shares, min, '.1%')} | all |"
    )
    failing = [name for name, found in accepted.items() if found.get("check")]
    yield f"| models that fail the check before training | {', '.join(failing) or 'none'} | none |"
    yield (
        f"| speed against `native` | median {statistics.median(ratios.values()):.1f}; "
        f"lowest {worst(ratios, min, '.1f')} | median 6 |"
    )
    for name, ratio in ratios.items():
        if target := RATIOS.get(name.partition("/")[2]):
            yield f"| the same on {name} | {ratio:.1f} | {target} |"
    if gains := {k: x["vector"] / x["baseline"] for k, x in accepted.items() if x.get("baseline")}:
        yield (
            f"| speed against the baseline, on the {len(gains)} models that it accepts | median "
            f"{statistics.median(gains.values()):.2f}; lowest {worst(gains, min, '.2f')} | 0.95 |"
        )
    yield f"| tracing and compiling, s | {worst(column('compile_seconds'), max, '.1f')} | 20 |"
    yield f"| peak memory, GB | {worst(column('peak_gb'), max, '.2f')} | 1 |"


def _ratio(found: Measured) -> float:
    return found["vector"] / found["native"]
