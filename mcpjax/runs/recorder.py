"""All that training writes to its folder as it goes."""

import contextlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from mcpjax.config.schema import Config
from mcpjax.methods.method import Method, TrainingState
from mcpjax.runs.checkpoints import Checkpoint, save_checkpoint
from mcpjax.runs.folder import RunFolder
from mcpjax.runs.metrics_file import MetricsFile, Row
from mcpjax.runs.stored_policy import StoredPolicy, best_score, save_policy
from mcpjax.runs.weights_and_biases import WeightsAndBiases


class Hook(NamedTuple):
    """Draws the policy every so many steps, and gives the file that it wrote, if any."""

    name: str
    every: int
    draw: Callable[[StoredPolicy], Path | None]


class Recorder:
    """A checkpoint is written after the rows and policies that came before it."""

    def __init__(
        self, folder: RunFolder, config: Config, method: Method, step: int, hooks: Sequence[Hook]
    ) -> None:
        self.folder, self.config, self.method, self._hooks = folder, config, method, hooks
        self.best_score, log = best_score(folder), config.log
        self._wandb = WeightsAndBiases(folder, config) if log.wandb_project else None
        self._metrics = MetricsFile(folder.metrics_file, step)
        self._tensorboard = None
        if log.tensorboard:
            # Its library takes time to import.
            from mcpjax.runs.tensorboard import TensorBoard

            self._tensorboard = TensorBoard(folder.tensorboard, step)

    def is_due(self, every: int, step: int) -> bool:
        """Whether the update that ended at `step` passed a multiple of `every`, or was the last."""
        before = step - self.method.steps_per_update
        return every > 0 and (step >= self.config.steps or step // every > before // every)

    def record(
        self, row: Row, score: float | None, state: Callable[[], TrainingState], saving: bool
    ) -> None:
        def policy() -> StoredPolicy:
            return StoredPolicy(self.method.agent, self.method.params(state()), step, score)

        step = int(row["step"])
        self._metrics.write(row)
        if self._tensorboard:
            self._tensorboard.write(row)
        if score is not None and score > self.best_score:
            save_policy(self.folder, "best", policy())
            self.best_score = score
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
