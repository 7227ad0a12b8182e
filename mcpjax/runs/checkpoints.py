"""The whole training state on disk, through Orbax."""

import contextlib
import logging
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from mcpjax.errors import UsageError
from mcpjax.learning.trainer import TrainingState
from mcpjax.runs import upgrade
from mcpjax.runs.files import patiently
from mcpjax.runs.folder import RunFolder
from mcpjax.runs.upgrade import FORMAT
from mcpjax.waits import waiting

KEPT = 2
_UNFINISHED = ".orbax-checkpoint-tmp"
_NO_OTHER = "Give --keep-weights to continue from the latest policy, or --restart to start afresh"


class Checkpoint(NamedTuple):
    state: TrainingState
    step: int
    wall_time: float


def import_orbax() -> Any:
    """That takes half a second, so it is done when first needed or when there is time to spare."""
    import orbax.checkpoint

    return orbax.checkpoint


@waiting("Saving a checkpoint")
def save_checkpoint(folder: RunFolder, checkpoint: Checkpoint) -> None:
    """Write it under another name and rename it; only then remove older ones."""
    # NumPy arrays, so that nothing about the devices is stored. Orbax refuses empty ones.
    arrays = {name: np.asarray(leaf) for name, leaf in _named(checkpoint).items() if np.size(leaf)}
    arrays["format"] = np.asarray(FORMAT)
    folder.checkpoints.mkdir(exist_ok=True)
    for leftover in folder.checkpoints.glob(f"*{_UNFINISHED}*"):
        shutil.rmtree(leftover)
    try:
        with _checkpointer(folder) as (checkpointer, root):
            checkpointer.save(root / str(checkpoint.step), arrays)
    except ValueError as error:
        # That is how TensorStore, under Orbax, reports a failed write.
        raise OSError(str(error).partition(" [")[0]) from error
    for step in folder.checkpoint_steps()[:-KEPT]:
        _remove(folder.checkpoints / str(step))


def drop_checkpoints_after(folder: RunFolder, step: int) -> None:
    for later in reversed([number for number in folder.checkpoint_steps() if number > step]):
        _remove(folder.checkpoints / str(later))


@waiting("Loading the checkpoint")
def load_checkpoint(
    folder: RunFolder,
    like: TrainingState,
    new: Callable[[], TrainingState],
    step: int | None = None,
) -> Checkpoint:
    """Load the newest, unless `step` is given. `like` has the state's structure, shapes and types.

    `new` gives the state of a new run, for the parts that an earlier format did not store.
    """
    step = step or folder.checkpoint_steps()[-1]
    template = Checkpoint(jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), like), 0, 0.0)
    blanks = {name: np.asarray(leaf) for name, leaf in _named(template).items()}
    arrays = upgrade.checkpoint(
        _restore(folder, step), lambda: _named(Checkpoint(new(), 0, 0.0)), folder.settings()
    )
    arrays = {name: x for name, x in blanks.items() if not x.size} | arrays
    for name, blank in blanks.items():
        if name not in arrays or np.shape(arrays[name]) != blank.shape:
            has = f"the shape {np.shape(arrays[name])} for" if name in arrays else "no"
            raise UsageError(
                f"The task or config.toml has changed since {folder.path} was trained: its "
                f"checkpoint has {has} {name.removeprefix('state.')}, which now has the shape "
                f"{blank.shape}. Undo the change to resume, or give --restart to start afresh."
            )
    leaves = [np.asarray(arrays[name], blank.dtype) for name, blank in blanks.items()]
    state, stored_step, wall_time = jax.tree.unflatten(jax.tree.structure(template), leaves)
    return Checkpoint(state, int(stored_step), float(wall_time))


def _restore(folder: RunFolder, step: int) -> dict[str, Any]:
    path, usual_hook = folder.checkpoints / str(step), sys.unraisablehook

    def quiet(unraisable: Any) -> None:
        """After one read has failed, the others come back later, to a loop that is closed."""
        if str(unraisable.exc_value) != "Event loop is closed":
            usual_hook(unraisable)

    sys.unraisablehook = quiet
    try:
        with _checkpointer(folder) as (checkpointer, root):
            arrays = dict(checkpointer.restore(root / str(step)))
    except Exception as error:  # Orbax has no error class of its own.
        if closed := [x for x in (path, *path.rglob("*")) if not os.access(x, os.R_OK)]:
            raise UsageError(f"Cannot read {closed[0]}: Permission denied.") from error
        if isinstance(error, MemoryError) or "RESOURCE_EXHAUSTED" in str(error):
            raise UsageError(f"There is too little memory to read {path}.") from error
        earlier = [number for number in folder.checkpoint_steps() if number < step]
        remedy = f"Delete it to resume from step {earlier[-1]}" if earlier else _NO_OTHER
        raise UsageError(f"The checkpoint {path} is truncated or damaged. {remedy}.") from error
    sys.unraisablehook = usual_hook
    return arrays


def _remove(checkpoint: Path) -> None:
    """It loses its number first, so that no half of it is ever taken for a checkpoint."""
    leftover = checkpoint.with_name(checkpoint.name + _UNFINISHED)
    shutil.rmtree(leftover, ignore_errors=True)
    shutil.rmtree(patiently(checkpoint.rename, leftover))


def _named(checkpoint: Checkpoint) -> dict[str, Any]:
    return {
        jax.tree_util.keystr(path, simple=True, separator=".").replace("/", "."): leaf
        for path, leaf in jax.tree.leaves_with_path(checkpoint)
    }


@contextlib.contextmanager
def _checkpointer(folder: RunFolder) -> Iterator[tuple[Any, Path]]:
    """With the path by which it can reach the checkpoints."""
    ocp = import_orbax()
    # Or it would wait for the other processes, which write nothing.
    alone = {"multiprocessing_options": ocp.options.MultiprocessingOptions(active_processes={0})}
    with contextlib.ExitStack() as stack:
        # Orbax logs its own tracebacks and advice, where the user should get one message.
        logger = logging.getLogger("absl")
        stack.callback(setattr, logger, "disabled", logger.disabled)
        logger.disabled, root = True, folder.checkpoints
        if os.name == "posix" and not re.fullmatch(r"[\w/-]*", str(root), re.ASCII):
            # TensorStore reads a path as a URL, and would write elsewhere for a backslash.
            root = Path(stack.enter_context(tempfile.TemporaryDirectory()), "checkpoints")
            root.symlink_to(folder.checkpoints.absolute())
        checkpointer = ocp.Checkpointer(ocp.StandardCheckpointHandler(**alone), **alone)
        yield stack.enter_context(contextlib.closing(checkpointer)), root
