"""A task's CUDA kernels, made without a card."""

from pathlib import Path

import jax
import jax.numpy as jnp

from mcpjax import hardware
from mcpjax.config.tasks import TaskConfig
from mcpjax.errors import EngineFailure, UsageError
from mcpjax.lanes import compiler, cuda
from mcpjax.physics.vector.engine import kernels
from mcpjax.physics.vector.support import refusal
from mcpjax.tasks.engine_check import EngineCheck
from mcpjax.tasks.registry import make_task


def make_ptx(config: TaskConfig) -> list[Path]:
    """The files in the cache, for this task and any before it. Each is checked on the CPU."""
    with jax.default_device(hardware.cpu()):
        task = make_task(config, "vector")
        simulation = getattr(task, "simulation", None)
        if simulation and (words := refusal(simulation.engine.model, on_cuda=True)):
            raise EngineFailure(f"{words} On a GPU, use --engine warp or --engine mjx.")
        EngineCheck(task).require_agreement()

        def play(key: jax.Array) -> object:
            return task.step(task.reset(key)[0], jnp.zeros(task.spaces.action_size), key)

        jax.eval_shape(play, jax.random.PRNGKey(0))
    if not kernels():
        raise UsageError(f"The task {config.name} does not step on the vector engine.")
    paths = []
    for kernel in kernels():
        cuda.ptx(program := kernel.program(1))
        path = compiler.cache_file(cuda.ptx_file(program))
        if not (path and path.exists()):
            raise UsageError("The cache cannot be written. Set XDG_CACHE_HOME to another folder.")
        paths.append(path)
    return paths
