"""The whole training state on disk, through Orbax."""

import contextlib
import logging
import shutil
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

from mcpjax.errors import UsageError
from mcpjax.storage.folder import FORMAT, RunFolder
from mcpjax.storage.migrate import from_format_1
from mcpjax.training.method import TrainingState

KEPT = 2


class Checkpoint(NamedTuple):
    state: TrainingState
    step: int
    wall_time: float


def import_orbax() -> Any:
    """That takes half a second, so it is done when first needed or when there is time to spare."""
    import orbax.checkpoint

    return orbax.checkpoint


def save_checkpoint(folder: RunFolder, checkpoint: Checkpoint) -> None:
    """Write it under another name and rename it; only then remove older ones."""
    # NumPy arrays, so that nothing about the devices is stored. Orbax refuses empty ones.
    arrays = {name: np.asarray(leaf) for name, leaf in _named(checkpoint).items() if np.size(leaf)}
    arrays["format"] = np.asarray(FORMAT)
    folder.checkpoints.mkdir(exist_ok=True)
    for leftover in folder.checkpoints.glob("*.orbax-checkpoint-tmp*"):
        shutil.rmtree(leftover)
    try:
        with _checkpointer() as checkpointer:
            checkpointer.save(folder.checkpoints / str(checkpoint.step), arrays)
    except ValueError as error:
        # That is how TensorStore, under Orbax, reports a failed write.
        raise OSError(str(error).partition(" [")[0]) from error
    for step in folder.checkpoint_steps()[:-KEPT]:
        shutil.rmtree(folder.checkpoints / str(step))


def load_checkpoint(folder: RunFolder, like: TrainingState) -> Checkpoint:
    """The newest checkpoint. `like` gives the structure, shapes and types of the state."""
    *earlier, step = folder.checkpoint_steps()
    path = folder.checkpoints / str(step)
    template = Checkpoint(jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), like), 0, 0.0)
    blanks = {name: np.asarray(leaf) for name, leaf in _named(template).items()}
    try:
        with _checkpointer() as checkpointer:
            arrays = checkpointer.restore(path)
        # It has its own format: a run that is resumed has the old one until its next is saved.
        if "format" not in arrays:
            arrays = from_format_1(arrays, blanks, folder.config().safety.cost_limit)
        leaves = [np.asarray(arrays[k], x.dtype) if x.size else x for k, x in blanks.items()]
        if any(x.shape != blank.shape for x, blank in zip(leaves, blanks.values(), strict=True)):
            raise ValueError("The arrays have other shapes.")
    except Exception as error:  # Orbax has no error class of its own.
        remedy = f" Delete it to resume from step {earlier[-1]}." if earlier else ""
        raise UsageError(
            f"The checkpoint {path} is truncated or damaged, or does not fit config.toml.{remedy}"
        ) from error
    state, step, wall_time = jax.tree.unflatten(jax.tree.structure(template), leaves)
    return Checkpoint(state, int(step), float(wall_time))


def _named(checkpoint: Checkpoint) -> dict[str, Any]:
    return {
        jax.tree_util.keystr(path, simple=True, separator=".").replace("/", "."): leaf
        for path, leaf in jax.tree.leaves_with_path(checkpoint)
    }


@contextlib.contextmanager
def _checkpointer() -> Iterator[Any]:
    """Orbax logs its own tracebacks and advice, where the user should get one message."""
    ocp, logger = import_orbax(), logging.getLogger("absl")
    was_disabled, logger.disabled = logger.disabled, True
    # Or it would wait for the other processes, which write nothing.
    alone = {"multiprocessing_options": ocp.options.MultiprocessingOptions(active_processes={0})}
    try:
        handler = ocp.StandardCheckpointHandler(**alone)
        with contextlib.closing(ocp.Checkpointer(handler, **alone)) as checkpointer:
            yield checkpointer
    finally:
        logger.disabled = was_disabled
