"""One run's side of the host loop: its counts, health and scores, and all that it writes."""

import contextlib
import math
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from mcpjax.agents.agent import StoredPolicy
from mcpjax.learning.rollout import TOTAL_COST, as_numbers
from mcpjax.learning.trainer import TrainingState, Updater
from mcpjax.methods.evaluator import Evaluator
from mcpjax.methods.scheme import Scheme
from mcpjax.runs.checkpoints import Checkpoint, drop_checkpoints_after, save_checkpoint
from mcpjax.runs.files import MetricsFile, Row, read_metrics
from mcpjax.runs.folder import RunFolder
from mcpjax.runs.health import Health
from mcpjax.runs.loggers import TensorBoard, WeightsAndBiases
from mcpjax.runs.policies import best_score, best_step, save_policy
from mcpjax.runs.program import UpdateReport
from mcpjax.runs.progress import Display, brief
from mcpjax.task.faults import FAULT


class Hook(NamedTuple):
    """Draws the policy every so many steps, and gives the file that it wrote, if any."""

    name: str
    every: int
    draw: Callable[[StoredPolicy], Path | None]


class Recorder:
    """A checkpoint is written after the rows and policies that came before it."""

    def __init__(
        self, folder: RunFolder, scheme: Scheme, updater: Updater, step: int, hooks: Sequence[Hook]
    ) -> None:
        self.folder, self.scheme, self.updater, self._hooks = folder, scheme, updater, hooks
        self.config = config = scheme.config
        self.best_score, log = best_score(folder), config.log
        chosen, rows = best_step(folder), read_metrics(folder.metrics_file)
        self._best_is_accepted = self._is_accepted(
            next((x for x in rows if x["step"] == chosen), {})
        )
        self._wandb = WeightsAndBiases(folder, config) if log.wandb_project else None
        drop_checkpoints_after(folder, step)
        self._metrics = MetricsFile(folder.metrics_file, step)
        self._tensorboard = None
        if log.tensorboard:
            self._tensorboard = TensorBoard(folder.tensorboard, step)

    def is_due(self, every: int, step: int) -> bool:
        """Whether the update that ended at `step` passed a multiple of `every`, or was the last."""
        before = step - self.updater.course.steps_per_update
        return every > 0 and (step >= self.config.steps or step // every > before // every)

    def forget_best(self) -> None:
        """Let the next evaluated policy replace the best one, whatever its score."""
        self._best_is_accepted, self.best_score = self._is_accepted({}), -math.inf

    def _is_accepted(self, row: Row) -> bool:
        return all(method.accepts(row) for method in self.scheme.methods)

    def record(
        self, row: Row, score: float | None, state: Callable[[], TrainingState], saving: bool
    ) -> None:
        def policy() -> StoredPolicy:
            return StoredPolicy(
                self.updater.course.agent, self.updater.params(state()), step, score
            )

        step = int(row["step"])
        self._metrics.write(row)
        if self._tensorboard:
            self._tensorboard.write(row)
        # An accepted policy, such as one within the cost limit, beats any that is not.
        accepted = self._is_accepted(row)
        if score is not None and (accepted, score) > (self._best_is_accepted, self.best_score):
            save_policy(self.folder, "best", policy())
            self._best_is_accepted, self.best_score = accepted, score
        if self.is_due(self.config.log.policy_every, step):
            save_policy(self.folder, str(step), policy())
        if saving:
            save_policy(self.folder, "latest", policy())
            save_checkpoint(self.folder, Checkpoint(state(), step, row["wall_time"]))
        drawn = {h.name: h.draw(policy()) for h in self._hooks if self.is_due(h.every, step)}
        if self._wandb:
            self._wandb.write(row, {name: path for name, path in drawn.items() if path})

    def close(self) -> None:
        if self._tensorboard:
            # Each event was flushed, and any failure reported, when it was written.
            with contextlib.suppress(OSError):
                self._tensorboard.close()
        if self._wandb:
            self._wandb.close()


def as_columns(scores: dict[str, float]) -> Row:
    """Return an evaluation's columns of metrics.csv, without its counts and its groups."""
    counts = ("episodes", "diverged", "overflowed")
    logged = (name for name in scores if name not in counts and "=" not in name)
    return {f"eval_{name.removesuffix('_mean')}": scores[name] for name in logged}


Fetch = Callable[[], TrainingState]
"""Most updates have no need to bring the state to the host."""


class Tracker:
    def __init__(
        self,
        recorder: Recorder,
        evaluator: Evaluator,
        display: Display,
        start: Checkpoint,
        launched: float,
    ) -> None:
        """`launched` is when this process began to work."""
        self.config, self.step = recorder.config, start.step
        self._recorder, self._evaluator, self._display = recorder, evaluator, display
        self._clock_zero, self._wall_time = launched - start.wall_time, start.wall_time
        earlier = read_metrics(recorder.folder.metrics_file)
        self._cost = float(earlier[-1].get("cumulative_cost", 0)) if earlier else 0.0
        is_new = start.step == recorder.updater.course.warm_up_steps
        self._untrained = recorder.updater.params(start.state) if is_new else None
        self._health = Health(recorder.scheme, recorder.folder, display)

    def measure(self, report: UpdateReport, rate: float, state: Fetch) -> tuple[Row, float | None]:
        """The row of the update that was just made, and its score if one is due."""
        self.step += self._recorder.updater.course.steps_per_update
        row: Row = {"step": self.step, "steps_per_second": rate} | as_numbers(report.metrics)
        if TOTAL_COST in row:
            self._cost += row.pop(TOTAL_COST)
            row["cumulative_cost"] = int(self._cost) if self._cost.is_integer() else self._cost
        faults = {k.removeprefix(FAULT): row.pop(k) for k in list(row) if k.startswith(FAULT)}
        if not report.finite:
            raise self._health.broken_weights(self.step, self._recorder.updater.params(state()))
        self._health.check(row, {method: count for method, count in faults.items() if count})
        rank = None
        if self._recorder.is_due(self.config.eval.every, self.step):
            self._evaluate_untrained()
            scores = self._evaluator(self._recorder.updater.params(state()), self.config.seed)
            row, rank = row | as_columns(scores), self._evaluator.rank(scores)
        row["wall_time"] = self._wall_time = time.monotonic() - self._clock_zero
        return row, rank

    def record(self, row: Row, score: float | None, state: Fetch, saving: bool) -> None:
        if score is not None and not self._evaluator.player.env.ranks_policies:
            self._recorder.forget_best()
        self._recorder.record(row, score, state, saving)

    def _evaluate_untrained(self) -> None:
        """This waits for the first evaluation, so that training starts before that is compiled."""
        if self._untrained is not None:
            scores = as_columns(self._evaluator(self._untrained, self.config.seed))
            self._recorder.folder.note(
                untrained={k: x for k, x in scores.items() if math.isfinite(x)}
            )
            self._untrained = None

    def summary(self) -> str:
        score = self._recorder.best_score
        best = f" Best evaluation: {brief(score)}." if math.isfinite(score) else ""
        command = "The same command"
        if self._recorder.folder.earlier.exists():
            command += ", without --restart or --keep-weights,"
        resume = "" if self.step >= self.config.steps else f" {command} resumes it."
        minutes, seconds = divmod(round(self._wall_time), 60)
        return (
            f"{self.step:,} steps in {minutes} min {seconds} s.{best} "
            f"Saved in {self._recorder.folder.path}.{resume}"
        )
