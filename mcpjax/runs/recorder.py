"""All that training writes to its folder as it goes."""

import contextlib
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from mcpjax.config.schema import Config
from mcpjax.methods.method import Method
from mcpjax.runs.checkpoints import Checkpoint, save_checkpoint
from mcpjax.runs.folder import RunFolder
from mcpjax.runs.metrics_file import MetricsFile, Row
from mcpjax.runs.stored_policy import StoredPolicy, best_score, save_policy
from mcpjax.runs.tensorboard import TensorBoard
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
        self.best_score = best_score(folder)
        self._folder, self._config, self._method, self._hooks = folder, config, method, hooks
        log = config.log
        self._wandb = WeightsAndBiases(folder, config) if log.wandb_project else None
        self._metrics = MetricsFile(folder.metrics_file, step)
        self._tensorboard = TensorBoard(folder.tensorboard, step) if log.tensorboard else None
        # A new run saves after its first update: a disk that refuses should say so early.
        resumed = bool(folder.checkpoint_steps())
        self._save_at = time.monotonic() + log.checkpoint_seconds if resumed else 0.0

    def is_due(self, every: int, step: int) -> bool:
        """Whether the update that ended at `step` passed a multiple of `every`, or was the last."""
        before = step - self._method.steps_per_update
        return every > 0 and (step >= self._config.steps or step // every > before // every)

    def record(self, now: Checkpoint, row: Row, score: float | None, last: bool) -> None:
        self._metrics.write(row)
        if self._tensorboard:
            self._tensorboard.write(row)
        policy = StoredPolicy(self._method.agent, self._method.params(now.state), now.step, score)
        if score is not None and score > self.best_score:
            save_policy(self._folder, "best", policy)
            self.best_score = score
        if self.is_due(self._config.log.policy_every, now.step):
            save_policy(self._folder, str(now.step), policy)
        if last or time.monotonic() >= self._save_at:
            save_policy(self._folder, "latest", policy)
            save_checkpoint(self._folder, now)
            self._save_at = time.monotonic() + self._config.log.checkpoint_seconds
        drawn = {h.name: h.draw(policy) for h in self._hooks if self.is_due(h.every, now.step)}
        if self._wandb:
            self._wandb.write(row, {name: path for name, path in drawn.items() if path})

    def close(self) -> None:
        if self._tensorboard:
            # Each event was flushed, and any failure reported, when it was written.
            with contextlib.suppress(OSError):
                self._tensorboard.close()
        if self._wandb:
            self._wandb.close()
