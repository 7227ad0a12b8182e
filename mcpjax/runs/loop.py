"""The host loop: the same for every method, and for one run or several seeds."""

import functools
import math
import statistics
import time
from collections.abc import Callable, Sequence

import jax
import numpy as np

from mcpjax.config.schema import Config
from mcpjax.errors import TrainingError
from mcpjax.learning.trainer import Updater
from mcpjax.runs.files import Row
from mcpjax.runs.program import CompiledUpdate
from mcpjax.runs.progress import Display
from mcpjax.runs.recorder import Tracker
from mcpjax.signals import deferred_signals
from mcpjax.task.engine_check import EngineCheck
from mcpjax.waits import waiting


class Watcher:
    """What the callback raises waits until the run is saved, and passes for no error of ours."""

    def __init__(self, callback: Callable[[Row], object] | None = None) -> None:
        self._callback, self.stops = callback, False
        self._error: BaseException | None = None

    def see(self, row: Row, seed: int) -> None:
        if self._callback and not self._error:
            try:
                answer = self._callback(row | {"seed": seed})
            except BaseException as error:
                answer, self._error = True, error
            # A lambda may hand on whatever it called, such as the count of a file's write.
            self.stops |= getattr(answer, "tolist", lambda: answer)() is True

    def raise_any(self) -> None:
        if self._error:
            raise self._error


def train_to_budget(
    config: Config,
    updater: Updater,
    program: CompiledUpdate,
    trackers: Sequence[Tracker],
    display: Display,
    watcher: Watcher,
    engine_check: EngineCheck,
) -> None:
    """A run that fails is left as it was last saved. The others finish before it is reported."""
    step, per_update = trackers[0].step, updater.course.steps_per_update
    updates = math.ceil((config.steps - step) / per_update)
    total = step + updates * per_update
    # A new run saves after its first update: a disk that refuses should say so early.
    resumed = step > updater.course.warm_up_steps
    save_at = time.monotonic() + config.log.checkpoint_seconds if resumed else 0.0
    running, failures, fault = dict(enumerate(trackers)), [], ""
    with deferred_signals() as signals, waiting(""):
        for updates_left in reversed(range(updates)):
            # On Windows before Python 3.13, `monotonic` can stand still for a whole update.
            began = time.perf_counter()
            reports = program.update(updates_left)
            rate, rows = per_update / (time.perf_counter() - began), {}
            for run, tracker in list(running.items()):
                try:
                    state = functools.partial(program.state, run)
                    rows[run] = tracker.measure(reports[run], rate, state)
                except TrainingError as error:
                    if type(error) is not TrainingError or len(trackers) == 1:
                        raise
                    failures.append(f"Seed {tracker.config.seed} failed. {error}")
                    display.warn(f"Seed {running.pop(run).config.seed} has failed.")
            if not running:
                break
            for run, tracker in running.items():
                watcher.see(rows[run][0], tracker.config.seed)
            if fault := _engine_fault(engine_check, updater, program, running):
                failures.append(fault)
            # Seeds are saved at the same step, so that they resume together.
            stopping = bool(signals or fault) or watcher.stops
            saving = stopping or not updates_left or time.monotonic() >= save_at
            for run, tracker in running.items():
                tracker.record(*rows[run], functools.partial(program.state, run), saving)
            if saving:
                save_at = time.monotonic() + config.log.checkpoint_seconds
            row, score = _pooled(list(rows.values()))
            display.show(row, total, score)
            if stopping:
                break
        display.close()
        for tracker in running.values():
            if not fault:
                display.say(tracker.summary())
    if failures:
        raise TrainingError("\n".join(failures))


def _engine_fault(
    check: EngineCheck, updater: Updater, program: CompiledUpdate, running: dict[int, Tracker]
) -> str:
    """Check the engine on the states that the policies are now in, if that is due.

    It is due after 4, 8, 16 updates and so on, while a policy changes fast, and then every 256.
    """
    step, course = next(iter(running.values())).step, updater.course
    updates = (step - course.warm_up_steps) // course.steps_per_update
    is_due = updates >= 4 and (updates.bit_count() == 1 or updates % 256 == 0)
    visited = (
        [updater.visited(program.state(run)) for run in running] if is_due and check.applies else []
    )
    if not jax.tree.leaves(visited):
        return ""
    fault = check.fault_on(jax.tree.map(lambda *rows: np.concatenate(rows), *visited))
    return fault and (
        f"{fault} The policy reached those states at step {step:,}, where the run is saved. To "
        "continue from that step on MuJoCo C, give the same command with --engine native."
    )


def _pooled(measured: Sequence[tuple[Row, float | None]]) -> tuple[Row, float | None]:
    """What the progress bar shows of several seeds."""
    ended = [row for row, _ in measured if "episode_return" in row]
    scores = [score for _, score in measured if score is not None]
    pooled = dict(measured[0][0])
    if ended:
        counts = [row["episodes"] for row in ended]
        mean = statistics.fmean([row["episode_return"] for row in ended], counts)
        pooled |= {"episode_return": mean, "episodes": sum(counts)}
    return pooled, statistics.fmean(scores) if scores else None
