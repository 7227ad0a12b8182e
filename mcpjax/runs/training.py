"""Starting a run, or taking it up again."""

import jax
import numpy as np

from mcpjax.config.schema import Config
from mcpjax.errors import TrainingError
from mcpjax.methods.flat import Flat
from mcpjax.runs.checkpoints import Checkpoint, load_checkpoint
from mcpjax.runs.compile_cache import use_compile_cache
from mcpjax.runs.folder import RunFolder
from mcpjax.runs.loop import Loop
from mcpjax.runs.memory import check_memory, explaining_exhaustion
from mcpjax.runs.progress import Display
from mcpjax.tasks.registry import make_task


def train_in(
    folder: RunFolder,
    config: Config,
    recipe: str | None,
    engine: str,
    display: Display,
    launched: float,
) -> None:
    """Nothing is written until all that can be refused has been."""
    use_compile_cache()
    method = Flat(config, make_task(config.task, engine))
    check_memory(config, method.agent)
    loop = Loop(config, method, folder, display)
    key = jax.random.PRNGKey(np.uint32(config.seed))
    with explaining_exhaustion(config):
        if folder.checkpoint_steps():
            start = load_checkpoint(folder, jax.eval_shape(method.init, key))
        else:
            # It runs once, and optimising it would take seconds.
            init = jax.jit(method.init, compiler_options={"xla_backend_optimization_level": 0})
            start = Checkpoint(init(key), step=0, wall_time=0.0)
        try:
            folder.describe(config, recipe, engine, jax.devices()[0].device_kind)
            loop.run(start, launched)
        except OSError as error:
            raise TrainingError(
                f"Cannot write to {folder.path}: {error.strerror or error}. "
                "The last checkpoint stays, and the same command resumes from it."
            ) from error
