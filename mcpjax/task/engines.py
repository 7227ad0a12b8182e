"""Building a task's environment, on the fastest engine that is right for it."""

from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp

from mcpjax import hardware
from mcpjax.config.catalogue import LibraryConfig, TaskConfig
from mcpjax.config.declared import DeclaredConfig
from mcpjax.errors import EngineFailure, UsageError
from mcpjax.extensions import is_shipped
from mcpjax.physics.choice import candidates, caveat, device_for
from mcpjax.physics.convergence import describe, options_in_force
from mcpjax.task.built import TaskEnvironment
from mcpjax.task.engine_check import EngineCheck
from mcpjax.task.environment import Environment, Pool
from mcpjax.task.libraries import LibraryEnvironment
from mcpjax.waits import waiting

MOST_SLOWDOWN = 1.25
"""`auto` leaves the vector engine for the native one only beyond this, so noise does not decide."""
OTHER_ENGINES = "Use --engine native, or --engine auto."


@waiting("Building the task")
def make_environment(config: TaskConfig, engine: str, pool: Pool = Pool.TRAINING) -> Environment:
    if isinstance(config, LibraryConfig):
        return LibraryEnvironment(config)
    assert isinstance(config, DeclaredConfig)
    return TaskEnvironment(config, engine, pool)


class Choice(NamedTuple):
    env: Environment
    engine: str
    failures: str
    """Why the engines before it could not start, each after a space."""
    caveat: str
    """What the user should know of this engine on this task, after a space. Mostly nothing."""

    def __str__(self) -> str:
        return f"Stepping on the {self.engine} engine.{self.failures}{self.caveat}"


def choose_engine(
    config: TaskConfig, asked: str, pool: Pool, first: str = "", unchecked: Collection[str] = ()
) -> Choice:
    """Build the task on the engine that was asked for. `auto` takes the fastest that is right.

    With `first`, `auto` skips the engines before that one, and takes it however fast it is.
    The caller is to `approve` an engine among `unchecked`, and can do other work while it compiles.
    """
    engines, failures = candidates(asked), ""
    for engine in engines[engines.index(first) if first else 0 :]:
        try:
            with jax.default_device(device_for(engine)):
                env = make_environment(config, engine, pool)
                if engine not in unchecked:
                    approve(EngineCheck(env), asked, first)
        except EngineFailure as error:
            failures += f" {error}"
        else:
            return Choice(env, engine, failures, _remarks(env, engine))
    raise EngineFailure(f"{failures.strip()} {OTHER_ENGINES}")


def solver_of(env: Environment) -> str | None:
    """Say how the task's constraints are solved. It is None for a task without physics."""
    if not env.simulation:
        return "the environment's own" if isinstance(env, LibraryEnvironment) else None
    return describe(options_in_force(env.simulation.engine.name, env.simulation.engine.model))


def approve(check: EngineCheck, asked: str, first: str) -> None:
    """Refuse an engine that is wrong, or too slow for `auto`. The rest is as in `choose_engine`."""
    check.require_agreement()
    if asked == "auto" and not first and (slowdown := check.slowdown()) > MOST_SLOWDOWN:
        raise EngineFailure(
            f"The vector engine takes {slowdown:.1f} times as long as MuJoCo C on this model."
        )


def _remarks(env: Environment, engine: str) -> str:
    if not solver_of(env):
        return ""
    stepped = env.simulation.engine.model if env.simulation else env.model
    # A shipped model's options are not the user's to change.
    asked = stepped.opt if is_shipped(env.definition) else env.model.opt
    return caveat(engine, asked, options_in_force(engine, stepped))


def make_ptx(config: TaskConfig) -> list[Path]:
    """Write the CUDA kernels of this task and any before it to the cache, and return them."""
    from mcpjax.lanes import compiler, cuda
    from mcpjax.physics.vector.engine import kernels
    from mcpjax.physics.vector.support import refusal

    with jax.default_device(hardware.cpu()):
        env = make_environment(config, "vector")
        if env.simulation and (words := refusal(env.simulation.engine.model, on_cuda=True)):
            raise EngineFailure(f"{words} On a GPU, use --engine warp or --engine mjx.")
        EngineCheck(env).require_agreement()

        def play(key: jax.Array) -> object:
            return env.step(env.reset(key)[0], jnp.zeros(env.spaces.action_size), key)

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
