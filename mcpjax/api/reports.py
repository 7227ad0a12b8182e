"""`report`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Literal

from mcpjax.api.arguments import Source, computing, grouped, writing
from mcpjax.config.values import read_value
from mcpjax.errors import UsageError
from mcpjax.launch import Place
from mcpjax.storage.outputs import write_report

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from mcpjax.reporting.page import Page

Format = Literal["png", "pdf", "svg"]


class Report:
    """What `report` gives. A notebook shows the whole of it, or any one of its figures."""

    figures: Mapping[str, Figure]
    """Matplotlib's, by name. What you change in them is shown and saved."""
    path: Path | None
    """The page, once it has been saved."""

    def __init__(self, page: Page) -> None:
        self._page, self.path = page, None
        self.figures = MappingProxyType({name: x.figure for name, x in page.panels.items()})

    def save(self, out: Place, formats: Format | Sequence[Format] = "png") -> Path:
        """Write `index.html` in the folder `out`, and for each figure a PNG and its data as CSV.

        `formats` adds "pdf" or "svg". It gives the page's path.
        """
        kinds, folder = _read(formats), Path(out).expanduser()
        with writing(folder, folder=True):
            write_report(folder, self._page.files(kinds))
        self.path = folder / "index.html"
        return self.path

    def __repr__(self) -> str:
        return f"<Report on {self._page.title}: {', '.join(self.figures) or 'no figures'}>"

    def _repr_html_(self) -> str:
        return self._page.body()


def report(
    *runs: Source | Sequence[Source],
    out: Place | None = None,
    formats: Format | Sequence[Format] = "png",
    which: str | int = "best",
) -> Report:
    """Plot how runs learnt, and how their policies behave.

    Args:
        *runs: Each as in `evaluate`. Those that differ only in their seed are drawn as one band.
        out: A folder to save it in, as `Report.save` does. Without one, nothing is written.
        formats: "pdf", "svg" or both, besides the PNGs.
        which: "best", "latest", or the step of a saved policy.
    """
    (found, players), kinds = grouped(runs, which), _read(formats)
    if out is None and set(kinds) - {"png"}:
        raise UsageError("formats are those of the files in out. Give a folder as out.")
    with writing(None if out is None else Path(out).expanduser(), folder=True), computing("report"):
        from mcpjax.reporting.page import Page

        made = Report(Page(found, lambda run: players[run].load()))
    if out is not None:
        made.save(out, kinds)
    return made


def _read(formats: object) -> tuple[Format, ...]:
    return tuple(read_value("format", formats, tuple[Format, ...]))
