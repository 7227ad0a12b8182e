"""Running a command as a user would, and measuring it from outside."""

import os
import subprocess
import sys
import time
from typing import NamedTuple


class Finished(NamedTuple):
    seconds: float
    stdout: str


def measured(*command: object, cache: str | None = None) -> Finished:
    """`cache` is the folder for compiled programs. An empty one makes a cold start."""
    env = os.environ | ({"XDG_CACHE_HOME": cache} if cache else {})
    began = time.perf_counter()
    arguments = [str(part) for part in command]
    ended = subprocess.run(arguments, env=env, stdout=subprocess.PIPE, text=True, check=False)
    if ended.returncode:
        sys.exit(f"Failed: {' '.join(arguments)}")
    return Finished(time.perf_counter() - began, ended.stdout)


def train(*arguments: object, cache: str) -> Finished:
    return measured(sys.executable, "-m", "mcpjax", "train", *arguments, cache=cache)
