"""One run's side of the host loop: its counts, its health and its scores."""

import math
import time
from collections.abc import Callable

from mcpjax.errors import TrainingError
from mcpjax.methods.method import TrainingState
from mcpjax.ppo.metrics import TOTAL_COST, as_numbers
from mcpjax.runs.checkpoints import Checkpoint
from mcpjax.runs.metrics_file import Row, read_metrics
from mcpjax.runs.program import Report
from mcpjax.runs.progress import Display, brief
from mcpjax.runs.recorder import Recorder
from mcpjax.runs.scoring import Scorer

_FAULTS = {
    "diverged": "A simulation blew up, and its episode was ended",
    "overflowed": "The engine ran out of room for contacts, and dropped some",
}
Fetch = Callable[[], TrainingState]
"""Most updates have no need to bring the state to the host."""


class Tracker:
    def __init__(
        self,
        recorder: Recorder,
        scorer: Scorer,
        display: Display,
        start: Checkpoint,
        launched: float,
    ) -> None:
        """`launched` is when this process began to work."""
        self.config, self.step = recorder.config, start.step
        self._recorder, self._scorer, self._display = recorder, scorer, display
        self._clock_zero, self._wall_time = launched - start.wall_time, start.wall_time
        earlier = read_metrics(recorder.folder.metrics_file)
        self._cost = float(earlier[-1].get("cumulative_cost", 0)) if earlier else 0.0
        self._unreported = dict(_FAULTS)

    def measure(self, report: Report, rate: float, state: Fetch) -> tuple[Row, float | None]:
        """The row of the update that was just made, and its score if one is due."""
        self.step += self.config.steps_per_update
        row: Row = {"step": self.step, "steps_per_second": rate} | as_numbers(report.metrics)
        if TOTAL_COST in row:
            self._cost += row.pop(TOTAL_COST)
            row["cumulative_cost"] = int(self._cost) if self._cost.is_integer() else self._cost
        self._check_health(row, bool(report.finite))
        if not self._recorder.is_due(self.config.eval.every, self.step):
            return row, None
        scores = self._scorer(self._recorder.method.params(state()), self.config.seed)
        logged = (name for name in scores if name not in ("episodes", "diverged"))
        row |= {f"eval_{name.removesuffix('_mean')}": scores[name] for name in logged}
        return row, self._scorer.rank(scores)

    def record(self, row: Row, score: float | None, state: Fetch, saving: bool) -> None:
        row["wall_time"] = self._wall_time = time.monotonic() - self._clock_zero
        self._recorder.record(row, score, state, saving)

    def summary(self) -> str:
        score = self._recorder.best_score
        best = f" Best evaluation: {brief(score)}." if math.isfinite(score) else ""
        resume = "" if self.step >= self.config.steps else " The same command resumes it."
        minutes, seconds = divmod(round(self._wall_time), 60)
        return (
            f"{self.step:,} steps in {minutes} min {seconds} s.{best} "
            f"Saved in {self._recorder.folder.path}.{resume}"
        )

    def _check_health(self, row: Row, finite: bool) -> None:
        stays = f"The last good checkpoint, if any, stays in {self._recorder.folder.path}."
        # As many blow-ups as environments in one rollout is a broken model, and not bad luck.
        if row.get("diverged", 0) >= (envs := self.config.learner.envs):
            raise TrainingError(
                f"The simulations diverged {row['diverged']} times in {envs} "
                f"environments, in the update to step {row['step']}. Use a finer physics model, "
                f"such as more task.substeps or task.solver_iterations. {stays}"
            )
        if not finite:
            raise TrainingError(
                f"The weights stopped being finite in the update to step {row['step']}. "
                f"Try a lower {self.config.learner_name}.learning_rate. {stays}"
            )
        for fault in [fault for fault in self._unreported if row.get(fault)]:
            message = self._unreported.pop(fault)
            self._display.warn(f"{message}. The column '{fault}' of metrics.csv counts these.")
