"""The host loop: the same for every method."""

import contextlib
import dataclasses
import math
import time
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool

from mcpjax.config.schema import Config
from mcpjax.errors import TrainingError
from mcpjax.methods.method import Method, TrainingState
from mcpjax.ppo.metrics import TOTAL_COST, Metrics, as_numbers
from mcpjax.runs.checkpoints import Checkpoint
from mcpjax.runs.folder import RunFolder
from mcpjax.runs.metrics_file import Row, read_metrics
from mcpjax.runs.progress import Display, brief
from mcpjax.runs.recorder import Hook, Recorder
from mcpjax.runs.scorers import make_scorer
from mcpjax.runs.signals import deferred_signals

_FAULTS = {
    "diverged": "A simulation blew up, and its episode was ended",
    "overflowed": "The engine ran out of room for contacts, and dropped some",
}


class Loop:
    def __init__(
        self,
        config: Config,
        method: Method,
        folder: RunFolder,
        display: Display,
        hooks: Sequence[Hook],
    ) -> None:
        self._config, self._method, self._folder, self._display = config, method, folder, display
        reference = dataclasses.replace(config, task=config.task.reference())
        self._scorer = make_scorer(reference, method.agent, "native", config.eval_episodes)
        self._hooks = hooks
        self._unreported = dict(_FAULTS)

    def run(self, now: Checkpoint, launched: float) -> None:
        """Train on from `now` to the budget. `launched` is when this process began to work."""
        per_update = self._method.steps_per_update
        updates = math.ceil((self._config.steps - now.step) / per_update)
        total = now.step + updates * per_update
        clock_zero = launched - now.wall_time
        with jax.default_matmul_precision(self._config.precision):
            lowered = jax.jit(self._update, donate_argnums=0).lower(now.state, np.float32(0))
        update = lowered.compile()
        recorder = Recorder(self._folder, self._config, self._method, now.step, self._hooks)
        earlier = read_metrics(self._folder.metrics_file)
        cost = float(earlier[-1].get("cumulative_cost", 0)) if earlier else 0.0
        with deferred_signals() as signals, contextlib.closing(recorder):
            for updates_left in reversed(range(updates)):
                began = time.monotonic()
                state, *report = update(now.state, np.float32(updates_left))
                metrics, finite = jax.device_get(report)
                row: Row = {"step": now.step + per_update}
                row["steps_per_second"] = per_update / (time.monotonic() - began)
                row |= as_numbers(metrics)
                if TOTAL_COST in row:
                    cost += row.pop(TOTAL_COST)
                    row["cumulative_cost"] = int(cost) if cost.is_integer() else cost
                self._check_health(row, finite)
                due = recorder.is_due(self._config.eval.every, now.step + per_update)
                columns, score = self._evaluate(state) if due else ({}, None)
                row |= columns
                row["wall_time"] = time.monotonic() - clock_zero
                now = Checkpoint(state, now.step + per_update, row["wall_time"])
                stopping = bool(signals)
                recorder.record(now, row, score, last=stopping or not updates_left)
                self._display.show(row, total, score)
                if stopping:
                    break
            self._display.close()
            self._display.say(self._summary(now, recorder.best_score))

    def _update(
        self, state: TrainingState, updates_left: Array
    ) -> tuple[TrainingState, Metrics, Bool[Array, ""]]:
        state, metrics = self._method.update(state, updates_left)
        arrays = self._method.params(state).values()
        return state, metrics, jnp.isfinite(jnp.concatenate([x.ravel() for x in arrays])).all()

    def _check_health(self, row: Row, finite: bool) -> None:
        stays = f"The last good checkpoint, if any, stays in {self._folder.path}."
        # As many blow-ups as environments in one rollout is a broken model, and not bad luck.
        if row.get("diverged", 0) >= (envs := self._config.learner.envs):
            raise TrainingError(
                f"The simulations diverged {row['diverged']} times in {envs} "
                f"environments, in the update to step {row['step']}. Use a finer physics model, "
                f"such as more task.substeps or task.solver_iterations. {stays}"
            )
        if not finite:
            raise TrainingError(
                f"The weights stopped being finite in the update to step {row['step']}. "
                f"Try a lower {self._config.learner_name}.learning_rate. {stays}"
            )
        for fault in [fault for fault in self._unreported if row.get(fault)]:
            message = self._unreported.pop(fault)
            self._display.warn(f"{message}. The column '{fault}' of metrics.csv counts these.")

    def _evaluate(self, state: TrainingState) -> tuple[Row, float]:
        scores = self._scorer(self._method.params(state), self._config.seed)
        logged = (name for name in scores if name not in ("episodes", "diverged"))
        columns = {f"eval_{name.removesuffix('_mean')}": scores[name] for name in logged}
        return columns, self._scorer.rank(scores)

    def _summary(self, now: Checkpoint, best_score: float) -> str:
        best = f" Best evaluation: {brief(best_score)}." if math.isfinite(best_score) else ""
        resume = "" if now.step >= self._config.steps else " The same command resumes it."
        minutes, seconds = divmod(round(now.wall_time), 60)
        return (
            f"{now.step:,} steps in {minutes} min {seconds} s.{best} "
            f"Saved in {self._folder.path}.{resume}"
        )
