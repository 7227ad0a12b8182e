"""The folder that keeps compiled code from one process to the next."""

import os
from pathlib import Path


def cache_folder() -> Path | None:
    """None if there is nowhere to write."""
    try:
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "mcpjax"
        folder.mkdir(parents=True, exist_ok=True)
    except (OSError, RuntimeError):
        return None
    return folder if os.access(folder, os.W_OK) else None
