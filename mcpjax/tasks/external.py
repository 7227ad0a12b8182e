"""Environments of brax and of MuJoCo Playground, without the wrappers of their trainers.

Those restore an episode's first state in place of a reset, and lose its last observation.
"""

import contextlib
import io
import warnings
from typing import Any

import jax
import jax.numpy as jnp
import mujoco
from jaxtyping import Array, Float, PRNGKeyArray

from mcpjax.config.catalogue import ExternalConfig
from mcpjax.errors import UsageError, unknown
from mcpjax.physics.engine import Physics
from mcpjax.spaces import Group, Spaces
from mcpjax.tasks.task import FLOOR, State, TimeStep, View

BRAX_EPISODE_STEPS = 1000


class ExternalTask:
    """It steps on MJX-JAX, as its own code has it."""

    resets_with_physics = True

    def __init__(self, config: ExternalConfig, engine: str) -> None:
        library, _, name = config.name.partition(":")
        # They print and warn about parts of themselves that are not used here.
        with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
            load, self._data = _LIBRARIES[library]
            self._env, self.model, limit, self._repeat = load(name)
        self.episode_steps = config.episode_steps or limit // self._repeat
        self.control_step = float(self._env.dt) * self._repeat
        if self.model.jnt_type[0] == mujoco.mjtJoint.mjJNT_FREE:
            self.plane = FLOOR
        self._first = jax.eval_shape(self._env.reset, jax.random.PRNGKey(0))
        (size,), actions = jax.eval_shape(_observe, self._first).shape, self._env.action_size
        self.spaces = Spaces((Group("state", size),), (-1.0,) * actions, (1.0,) * actions)

    def reset(self, key: PRNGKeyArray) -> tuple[State, Float[Array, " obs"]]:
        with jax.default_matmul_precision("highest"):
            state = self._typed(self._env.reset(key))
        return state, _observe(state)

    def step(
        self, state: State, action: Float[Array, " action"], key: PRNGKeyArray
    ) -> tuple[State, TimeStep]:
        reward, done = jnp.float32(0), jnp.array(False)
        with jax.default_matmul_precision("highest"):
            for _ in range(self._repeat):
                # A step writes to the dictionaries of the state that it is given.
                state = self._typed(self._env.step(self._typed(state), action))
                reward, done = reward + state.reward * ~done, done | (state.done > 0)
        return state, TimeStep(_observe(state), reward, done, {})

    def locate(self, state: State) -> Float[Array, " 2"]:
        return getattr(state, self._data).qpos[:2]

    def view(self, state: State) -> View:
        data = getattr(state, self._data)
        physics = Physics(*(getattr(data, name) for name in Physics._fields))
        return View(physics, self.locate(state) if hasattr(self, "plane") else jnp.zeros(2))

    def _typed(self, state: State) -> State:
        """A copy with the types of the first: a step may give a Python number for an array."""
        return jax.tree.map(lambda x, first: jnp.asarray(x, first.dtype), state, self._first)


def _observe(state: State) -> Float[Array, " obs"]:
    obs = state.obs["state"] if isinstance(state.obs, dict) else state.obs
    return obs.astype(jnp.float32).ravel()


def _brax(name: str) -> tuple[Any, mujoco.MjModel, int, int]:
    from brax import envs

    # "fast" is a stand-in for brax's own tests, and has no physics.
    if name not in (names := envs._envs.keys() - {"fast"}):
        raise unknown("task", f"brax:{name}", (f"brax:{other}" for other in names))
    try:
        env = envs.get_environment(name, backend="mjx")
    except (ValueError, NotImplementedError) as error:
        raise UsageError(f"brax cannot run {name} on MJX: {error}") from None
    return env, env.sys.mj_model, BRAX_EPISODE_STEPS, 1


def _playground(name: str) -> tuple[Any, mujoco.MjModel, int, int]:
    try:
        from mujoco_playground import registry
    except ImportError:
        raise UsageError("That task needs MuJoCo Playground: pip install playground") from None
    if name not in registry.ALL_ENVS:
        raise unknown("task", f"playground:{name}", (f"playground:{x}" for x in registry.ALL_ENVS))
    settings = registry.get_default_config(name)
    settings.impl = "jax"
    try:
        env = registry.load(name, settings)
    except NotImplementedError as error:
        raise UsageError(f"MuJoCo Playground cannot run {name} on MJX-JAX: {error}") from None
    return env, env.mj_model, settings.episode_length, settings.get("action_repeat", 1)


_LIBRARIES = {"brax": (_brax, "pipeline_state"), "playground": (_playground, "data")}
"""What loads an environment, and the field of its state that holds MJX's data."""
