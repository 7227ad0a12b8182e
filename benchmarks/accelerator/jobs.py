"""The measurements. Each has a process of its own, and ends by printing a line of JSON.

Many compile at once. One that times something then says that it is ready, and waits for its turn.
"""

import dataclasses
import json
import os
import sys
import tempfile
import time

import mcpjax
from benchmarks.race.__main__ import SOLVER
from mcpjax.runs.request import Request

READY = "ready"
BRAX_UPDATES_PER_CALL = 3
"""It does more on the host between calls than it would in a run that reports seldom."""


class Stopwatch:
    """Some trainers compile again in their second call, so the clock starts after that."""

    def __init__(self) -> None:
        self._marks: list[tuple[float, int]] = []

    def after_call(self, steps: int, *policy: object) -> None:
        if not steps:
            return
        if len(self._marks) == 1:
            print(READY, flush=True)
            sys.stdin.readline()
        self._marks.append((time.perf_counter(), steps))
        if len(self._marks) > 3:
            _, (began, first), *_, (now, last) = self._marks
            if now - began > 1:
                finish({"steps_per_second": (last - first) / (now - began)})


def speed(trainer: str, envs: int) -> None:
    """Whole training of Gymnasium's Ant by the wall clock, with the same settings for all."""
    settings = SOLVER | {"preset": "accelerator", "ppo.envs": envs, "steps": 10**9, "devices": 1}
    stopwatch = Stopwatch()
    if trainer == "brax":
        from benchmarks.race.brax_ant import train_ant

        config = dataclasses.asdict(Request.read("ant-sprint", settings).new_config(lambda: True))
        return train_ant(config, 0, stopwatch.after_call, BRAX_UPDATES_PER_CALL)
    settings |= {"engine": trainer, "eval.every": 0, "log.progress": False}
    settings["callback"] = lambda row: stopwatch.after_call(row["step"])
    mcpjax.train("ant-sprint", tempfile.mkdtemp(), **settings)


def agreement(engine: str, model: str) -> None:
    from benchmarks.engines import compare

    finish(compare(model, engine))


def finish(result: dict) -> None:
    print(json.dumps(result), flush=True)
    os._exit(0)


if __name__ == "__main__":
    job = json.loads(sys.argv[1])
    {"speed": speed, "agreement": agreement}[job.pop("part")](**job)
