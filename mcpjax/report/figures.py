"""What all plots share. They are drawn without pyplot, so no display or global state is touched."""

import io
from collections.abc import Sequence
from typing import Any, NamedTuple

import matplotlib
from matplotlib.figure import Figure


class Panel(NamedTuple):
    """A figure of the report."""

    name: str
    """The stem of its PNG file."""
    caption: str
    figure: Figure


def subplots(rows: int, columns: int, size: tuple[float, float], **options: Any) -> Any:
    """A figure, and its axes as a flat list."""
    figure = Figure(figsize=size, dpi=100, layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, **options).flat)
    for each in axes:
        each.spines[["top", "right"]].set_visible(False)
    return figure, axes


def colour(index: int) -> tuple[float, float, float, float]:
    """The ten strong colours of tab20, then its ten pale ones."""
    return matplotlib.colormaps["tab20"](2 * index % 20 + index // 10 % 2)


def add_legend(
    figure: Figure, handles: Sequence[Any], labels: Sequence[str], columns: int = 3
) -> None:
    """Labels are the user's text: a `$` starts no formula, and a leading `_` hides nothing."""
    legend = figure.legend(
        handles, ["-"] * len(labels), loc="outside lower center", ncols=columns, frameon=False
    )
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label, parse_math=False)


def as_png(figure: Figure) -> bytes:
    content = io.BytesIO()
    figure.savefig(content, format="png")
    return content.getvalue()
