"""Trainers that take turns at every update, so that all of them meet the same disturbances."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).parents[1]
TRAINER = """
import json, os, sys
recipe, settings, cores, imports = json.loads(sys.argv[1])
if cores:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])
import mcpjax
for path in imports:
    sys.path.append(os.path.dirname(path))
    __import__(os.path.basename(path).removesuffix(".py"))

def wait(row):
    print(row["steps_per_second"], flush=True)
    return not sys.stdin.readline()

quiet = {"eval.every": 0, "log.progress": False, "log.checkpoint_seconds": 1e6}
mcpjax.train(recipe, "run", callback=wait, **quiet | settings)
"""


class Trainer(NamedTuple):
    recipe: str
    settings: dict
    checkout: Path = HERE
    cores: int = 0
    """0 for all. Any other number needs Linux."""
    imports: tuple[str, ...] = ()


def take_turns(trainers: list[Trainer], updates: int) -> list[list[float]]:
    """Return a row for each update but the first, with each trainer's steps/s."""
    with contextlib.ExitStack() as stack:
        processes = [stack.enter_context(_started(trainer)) for trainer in trainers]
        for process in processes:
            process.stdout.readline()
        return [[_update(process) for process in processes] for _ in range(updates)]


@contextlib.contextmanager
def _started(trainer: Trainer):
    imports = [str(Path(path).resolve()) for path in trainer.imports]
    given = json.dumps([trainer.recipe, trainer.settings, trainer.cores, imports])
    with tempfile.TemporaryDirectory() as folder:
        process = subprocess.Popen(
            [sys.executable, "-c", TRAINER, given],
            cwd=folder,
            env=os.environ | {"PYTHONPATH": str(trainer.checkout.resolve())},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        try:
            yield process
        finally:
            process.communicate()


def _update(process: subprocess.Popen) -> float:
    print(file=process.stdin, flush=True)
    return float(process.stdout.readline())
