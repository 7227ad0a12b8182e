"""Asking brax or MuJoCo Playground for an environment, theirs or one that the user registered."""

import contextlib
import inspect
import io
import warnings
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import mujoco

from mcpjax.errors import UsageError, unknown

BRAX_EPISODE_STEPS = 1000


class Loaded(NamedTuple):
    env: Any
    model: mujoco.MjModel
    data_field: str
    """The one of its state that holds MJX's data."""
    episode_length: int
    action_repeat: int = 1
    randomizer: Callable[..., Any] | None = None
    """From a model and a batch of keys, it gives a batch of models and their `in_axes`."""


def load(task: str) -> Loaded:
    library, _, name = task.partition(":")
    # They print and warn about parts of themselves that are not used here.
    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        try:
            return _brax(name) if library == "brax" else _playground(name)
        except UsageError:
            raise
        except Exception as error:  # The constructor may be the user's, and raise anything.
            raise UsageError(f"{task} cannot be loaded for MJX-JAX: {error!r}") from error


def _brax(name: str) -> Loaded:
    from brax import envs

    # "fast" is a stand-in for brax's own tests, and has no physics.
    if name not in (names := envs._envs.keys() - {"fast"}):
        raise unknown("task", f"brax:{name}", (f"brax:{other}" for other in names))
    parameters = inspect.signature(envs._envs[name]).parameters
    env = None
    if "backend" in parameters:
        env = envs.get_environment(name, backend="mjx")
    elif any(x.kind == x.VAR_KEYWORD for x in parameters.values()):
        # It may hand its keywords on, beside a backend of its own.
        with contextlib.suppress(TypeError):
            env = envs.get_environment(name, backend="mjx")
    env = env or envs.get_environment(name)
    if (backend := getattr(env, "backend", None)) != "mjx" or not hasattr(env, "sys"):
        raise UsageError(
            f"brax:{name} has the backend {backend}, and mcpjax takes a PipelineEnv with "
            'backend="mjx".'
        )
    return Loaded(env, env.sys.mj_model, "pipeline_state", BRAX_EPISODE_STEPS)


def _playground(name: str) -> Loaded:
    try:
        from mujoco_playground import dm_control_suite, locomotion, manipulation, registry
    except ImportError:
        raise UsageError("That task needs MuJoCo Playground: pip install playground") from None
    # The registry's own list is fixed when it is imported.
    if name not in (
        names := dm_control_suite.ALL_ENVS + locomotion.ALL_ENVS + manipulation.ALL_ENVS
    ):
        raise unknown("task", f"playground:{name}", (f"playground:{other}" for other in names))
    settings = registry.get_default_config(name)
    if "impl" in settings:
        settings.impl = "jax"
    env = registry.load(name, settings)
    lengths: Mapping[str, int] = settings
    limit, repeat = lengths.get("episode_length", 0), lengths.get("action_repeat", 1)
    return Loaded(env, env.mj_model, "data", limit, repeat, registry.get_domain_randomizer(name))
