"""The rows of metrics.csv, and the media, in Weights & Biases."""

import dataclasses
import importlib.util
import uuid
from pathlib import Path

from mcpjax.config.schema import Config
from mcpjax.errors import UsageError
from mcpjax.storage.atomic import write_atomically
from mcpjax.storage.folder import RunFolder
from mcpjax.storage.metrics_file import Row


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
