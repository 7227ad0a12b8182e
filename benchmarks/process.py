"""Running a command as a user would, and measuring it from outside."""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple


class Finished(NamedTuple):
    seconds: float
    peak_gb: float
    stdout: str


def measured(*command: object, cache: str | None = None, cwd: Path | None = None) -> Finished:
    """`cache` is the folder for compiled programs. An empty one makes a cold start."""
    env = os.environ | ({"XDG_CACHE_HOME": cache} if cache else {})
    began = time.perf_counter()
    arguments = [str(part) for part in command]
    with subprocess.Popen(
        arguments, env=env, cwd=cwd, stdout=subprocess.PIPE, text=True
    ) as process:
        assert process.stdout
        stdout = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"Failed: {' '.join(arguments)}")
    unit = 1 if sys.platform == "darwin" else 1024
    return Finished(time.perf_counter() - began, usage.ru_maxrss * unit / 1e9, stdout)


def train(*arguments: object, cache: str, checkout: Path | None = None) -> Finished:
    """With a `checkout`, its package trains, and any path among the arguments must be absolute."""
    return measured(sys.executable, "-m", "mcpjax", "train", *arguments, cache=cache, cwd=checkout)
