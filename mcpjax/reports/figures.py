"""What all plots share. They are drawn without pyplot, so no display or global state is touched."""

import csv
import io
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.figure import Figure

Block = Mapping[str, Any]
"""Rows of a table, by column. The columns are broadcast against each other."""
_FOR_PAPERS: Any = {"pdf.fonttype": 42, "svg.fonttype": "none"}
"""Text stays text, and there is no Type 3 font, which publishers refuse."""


class Plot(Figure):
    """A notebook shows it, though pyplot does not know of it."""

    def encoded(self, kind: str) -> bytes:
        content = io.BytesIO()
        with matplotlib.rc_context(_FOR_PAPERS):
            self.savefig(content, format=kind, dpi=self.dpi if kind == "png" else 300)
        return content.getvalue()

    def _repr_png_(self) -> bytes:
        return self.encoded("png")


class Panel(NamedTuple):
    """A figure of the report."""

    name: str
    """The stem of its files."""
    caption: str
    figure: Plot
    data: Sequence[Block]
    """What it shows."""


def subplots(rows: int, columns: int, size: tuple[float, float], **options: Any) -> Any:
    """A figure, and its axes as a flat list."""
    figure = Plot(figsize=size, dpi=100, layout="constrained")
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


def add_key_of(figure: Figure, plot: Any, columns: int = 4) -> None:
    """Of what has a label in that plot."""
    handles, labels = plot.get_legend_handles_labels()
    add_legend(figure, handles, labels, columns)


def cells(values: Any, value: str, *axes: str) -> Block:
    """An array's entries, each with its index on every axis."""
    return dict(zip(axes, np.indices(np.shape(values)), strict=True)) | {value: values}


def as_csv(blocks: Sequence[Block]) -> bytes:
    text = io.StringIO()
    writer = csv.DictWriter(text, dict.fromkeys(x for block in blocks for x in block))
    writer.writeheader()
    for block in blocks:
        columns = (column.flat for column in np.broadcast_arrays(*block.values()))
        for row in zip(*columns, strict=True):
            writer.writerow(dict(zip(block, map(_cell, row), strict=True)))
    return text.getvalue().encode(errors="replace")


def _cell(value: Any) -> str:
    """A spreadsheet would take a name that begins with a sign for a formula."""
    if isinstance(value, str):
        return f"'{value}" if value.startswith(("=", "+", "-", "@")) else value
    return f"{value:.9g}"
