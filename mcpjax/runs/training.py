"""Starting a run, or taking it up again."""

from collections.abc import Sequence

import jax
import numpy as np

from mcpjax.errors import TrainingError
from mcpjax.methods.choice import make_method
from mcpjax.runs.checkpoints import Checkpoint, load_checkpoint
from mcpjax.runs.compile_cache import use_compile_cache
from mcpjax.runs.loop import Loop
from mcpjax.runs.memory import check_memory, explaining_exhaustion
from mcpjax.runs.plan import Plan
from mcpjax.runs.progress import Display
from mcpjax.runs.recorder import Hook
from mcpjax.runs.starting_point import starting_point
from mcpjax.tasks.registry import make_task


def carry_out(
    plan: Plan, engine: str, display: Display, hooks: Sequence[Hook], launched: float
) -> None:
    """Nothing is written until all that can be refused has been."""
    use_compile_cache()
    folder, config, parts = plan.folder, plan.parts.as_copies(plan.config), plan.parts
    task = make_task(config.task, engine)
    agent, given, origins = starting_point(config, task.spaces, parts, display.say)
    method = make_method(config, task, agent)
    check_memory(config, agent)
    loop = Loop(config, method, folder, display, hooks)
    key = jax.random.PRNGKey(np.uint32(config.seed))
    with explaining_exhaustion(config):
        if folder.checkpoint_steps():
            start = load_checkpoint(folder, jax.eval_shape(method.init, key, given))
        else:
            # It runs once, and optimising it would take seconds.
            init = jax.jit(method.init, compiler_options={"xla_backend_optimization_level": 0})
            start = Checkpoint(init(key, given), step=config.warm_up_steps, wall_time=0.0)
        if plan.resumes:
            origins = folder.manifest().get("parts", [])
        try:
            folder.describe(config, plan.recipe, engine, jax.devices()[0].device_kind, origins)
            if not plan.resumes:
                parts.copy_into(folder)
            loop.run(start, launched)
        except OSError as error:
            raise TrainingError(
                f"Cannot write to {folder.path}: {error.strerror or error}. "
                "The last checkpoint stays, and the same command resumes from it."
            ) from error
