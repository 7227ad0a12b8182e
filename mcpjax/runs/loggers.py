"""Logging metrics to TensorBoard and to Weights & Biases. Their libraries load on first use."""

import dataclasses
import importlib.util
import time
import uuid
from pathlib import Path

from mcpjax.config.schema import Config
from mcpjax.errors import UsageError
from mcpjax.runs.files import Row, write_atomically
from mcpjax.runs.folder import RunFolder


def check_installed(config: Config) -> None:
    if config.log.wandb_project and not importlib.util.find_spec("wandb"):
        raise UsageError("log.wandb_project needs mcpjax's extra 'wandb': pip install wandb")


class WeightsAndBiases:
    """A resumed run goes on in the same W&B run."""

    def __init__(self, folder: RunFolder, config: Config) -> None:
        import wandb

        identity = folder.path / "wandb" / "id"
        if not identity.exists():
            identity.parent.mkdir(exist_ok=True)
            write_atomically(identity, uuid.uuid4().hex[:12])
        try:
            self._run = wandb.init(
                project=config.log.wandb_project,
                name=folder.path.name,
                group=config.name,
                id=identity.read_text().strip(),
                resume="allow",
                reinit="create_new",
                dir=folder.path,
                config=dataclasses.asdict(config),
                allow_val_change=True,
                settings=wandb.Settings(console="off", quiet=True),
            )
        except wandb.Error as error:
            raise UsageError(
                f"Weights & Biases did not start: {str(error).rstrip('.')}. "
                "Run `wandb login`, or set WANDB_MODE=offline."
            ) from None
        # W&B's own step may not go back, and a run that resumes from a checkpoint does.
        self._run.define_metric("*", step_metric="step")

    def write(self, row: Row, media: dict[str, Path]) -> None:
        import wandb

        files = {
            name: wandb.Image(str(path))
            if path.suffix == ".png"
            else wandb.Video(path, format="mp4")
            for name, path in media.items()
        }
        self._run.log(row | files)

    def close(self) -> None:
        self._run.finish()


class TensorBoard:
    """Writes in the caller's thread, so that a full disk is an error there and never a hang."""

    def __init__(self, directory: Path, resumed_at: int) -> None:
        from tensorboardX.event_file_writer import EventsWriter
        from tensorboardX.proto.event_pb2 import SessionLog

        directory.mkdir(exist_ok=True)
        self._writer = EventsWriter(str(directory / "events"), f".{resumed_at}")
        # This makes TensorBoard forget what an interrupted run logged after its checkpoint.
        self._emit(resumed_at + 1, file_version="brain.Event:2")
        self._emit(resumed_at + 1, session_log=SessionLog(status=SessionLog.START))

    def write(self, row: Row) -> None:
        from tensorboardX.proto.summary_pb2 import Summary

        values = [Summary.Value(tag=k, simple_value=x) for k, x in row.items() if k != "step"]
        self._emit(int(row["step"]), summary=Summary(value=values))

    def close(self) -> None:
        self._writer.close()

    def _emit(self, step: int, **content: object) -> None:
        from tensorboardX.proto.event_pb2 import Event

        self._writer.write_event(Event(wall_time=time.time(), step=step, **content))
        self._writer.flush()
