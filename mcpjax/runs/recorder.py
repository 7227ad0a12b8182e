"""All that training writes to its folder as it goes."""

import contextlib
import time

from mcpjax.config.schema import LogConfig
from mcpjax.methods.method import Method
from mcpjax.runs.checkpoints import Checkpoint, save_checkpoint
from mcpjax.runs.folder import RunFolder
from mcpjax.runs.metrics_file import MetricsFile, Row
from mcpjax.runs.stored_policy import StoredPolicy, best_score, save_policy
from mcpjax.runs.tensorboard import TensorBoard


class Recorder:
    """A checkpoint is written last, so all that came before it is on disk when it is."""

    def __init__(self, folder: RunFolder, config: LogConfig, method: Method, step: int) -> None:
        self.best_score = best_score(folder)
        self._folder, self._config, self._method = folder, config, method
        self._metrics = MetricsFile(folder.metrics_file, step)
        self._tensorboard = TensorBoard(folder.tensorboard, step) if config.tensorboard else None
        # A new run saves after its first update: a disk that refuses should say so early.
        self._save_at = time.monotonic() + config.checkpoint_seconds if step else 0.0

    def record(self, now: Checkpoint, row: Row, last: bool) -> None:
        self._metrics.write(row)
        if self._tensorboard:
            self._tensorboard.write(row)
        score = row.get("eval_return")
        if score is not None and score > self.best_score:
            self._save_policy("best", now, score)
            self.best_score = score
        if last or time.monotonic() >= self._save_at:
            self._save_policy("latest", now, score)
            save_checkpoint(self._folder, now)
            self._save_at = time.monotonic() + self._config.checkpoint_seconds

    def close(self) -> None:
        if self._tensorboard:
            # Each event was flushed, and any failure reported, when it was written.
            with contextlib.suppress(OSError):
                self._tensorboard.close()

    def _save_policy(self, which: str, now: Checkpoint, score: float | None) -> None:
        policy = StoredPolicy(self._method.agent, self._method.params(now.state), now.step, score)
        save_policy(self._folder, which, policy)
