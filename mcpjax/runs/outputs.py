"""Telling our own earlier outputs, which a command may replace, from all other files."""

import mmap
import re
from collections.abc import Mapping
from pathlib import Path

from mcpjax.errors import UsageError
from mcpjax.runs.files import write_atomically
from mcpjax.runs.folder import RunFolder

SIGNATURE = "Rendered by mcpjax"
"""Every video and replay holds this text."""

_ONNX_PRODUCER = re.compile(rb"\x08.\x12\x06mcpjax", re.DOTALL)
_VIDEOS = (".gif", ".mp4", ".html")
_REPORT_PAGE = re.compile(rb'<!doctype html><html lang="en"><head>.*max-width: 1020px', re.DOTALL)
_LISTING = ".mcpjax-report"
"""This file names all that reports have written in its folder, one to a line."""


def refuse_other_file(path: Path) -> None:
    """Raise unless `path` is free, empty, or a model or a video that mcpjax wrote."""
    is_runs_video = path.name == "video.gif" and RunFolder(path.parent).exists()
    if is_runs_video or not (path.is_file() and path.stat().st_size):
        return
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        is_video = path.suffix.lower() in _VIDEOS and content.find(SIGNATURE.encode()) >= 0
        if not (is_video or _ONNX_PRODUCER.match(content[:16])):
            raise _in_the_way(path)


def refuse_run_folder(folder: Path) -> None:
    """Raise if `folder` is a run's, since a report also has a file called metrics.csv."""
    if RunFolder(folder).exists():
        raise UsageError(
            f"{folder} is a run's folder, whose files a report would overwrite. "
            f"Give a folder of its own, such as {folder / 'report'}."
        )


def write_report(folder: Path, files: Mapping[str, bytes]) -> None:
    """Write all of the files, or none if one would replace a file that no report wrote."""
    listing, page = folder / _LISTING, folder / "index.html"
    own = set(listing.read_text("utf-8", "replace").splitlines()) if listing.exists() else set()
    if not own and page.is_file() and _REPORT_PAGE.match(shown := page.read_bytes()):
        # A report that was copied without its hidden listing is known by its page.
        own = {page.name, *(x for x in files if f'alt="{Path(x).stem}"'.encode() in shown)}
    for name in sorted(files.keys() - own):
        if (folder / name).exists():
            raise _in_the_way(folder / name)
    folder.mkdir(parents=True, exist_ok=True)
    write_atomically(listing, "\n".join(sorted(own | files.keys())))
    for name, content in files.items():
        write_atomically(folder / name, content)


def _in_the_way(path: Path) -> UsageError:
    return UsageError(
        f"{path} exists, and mcpjax does not recognise it as its own earlier output. "
        "Write somewhere else, or move or delete that file."
    )
