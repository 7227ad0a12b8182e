"""Environments of brax and of MuJoCo Playground, without the wrappers of their trainers.

Those restore an episode's first state in place of a reset, and lose its last observation.
"""

import contextlib
import functools
from collections.abc import Iterator, Mapping

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from mcpjax import digests
from mcpjax.config.catalogue import ExternalConfig
from mcpjax.errors import UsageError
from mcpjax.physics.engine import FIELDS, Physics
from mcpjax.spaces import Group, Spaces
from mcpjax.tasks.external_loading import load
from mcpjax.tasks.faults import is_calm, is_usable
from mcpjax.tasks.home import Pose, usual_start
from mcpjax.tasks.task import FLOOR, State, TimeStep, View

_MODEL_KEY = "mcpjax_model_key"
"""The entry of a state's `info` from which its episode's model is drawn."""


class ExternalTask:
    """It steps on MJX-JAX, as its own code has it."""

    resets_with_physics = True
    ctrl_range = None
    """Its own code turns an action into `ctrl`."""

    def __init__(self, config: ExternalConfig, engine: str) -> None:
        self._env, self.model, self._data, limit, self._repeat, randomizer = load(config.name)
        self._randomizer = randomizer if config.domain_randomization else None
        self.definition = type(self._env)
        self.episode_steps = config.episode_steps or limit // self._repeat
        if not self.episode_steps:
            raise UsageError(f"{config.name} has no episode_length. Give --task.episode-steps.")
        self.control_step = float(self._env.dt) * self._repeat
        if self.model.njnt and self.model.jnt_type[0] == mujoco.mjtJoint.mjJNT_FREE:
            self.plane = FLOOR
        self._first = jax.eval_shape(self._env.reset, jax.random.PRNGKey(0))
        (size,), actions = jax.eval_shape(_observe, self._first).shape, self._env.action_size
        self.spaces = Spaces((Group("state", size),), (-1.0,) * actions, (1.0,) * actions)
        seen = self._first.obs if isinstance(self._first.obs, Mapping) else {}
        if config.privileged_critic and "privileged_state" in seen:
            self.privileged_size = seen["privileged_state"].size

    def reset(self, key: PRNGKeyArray) -> tuple[State, Float[Array, " obs"]]:
        model_key = jax.random.key_data(jax.random.fold_in(key, 2**31))
        with jax.default_matmul_precision("highest"), self._with_model_of(model_key):
            state = self._typed(self._env.reset(key))
        return self._with_model_key(state, model_key), _observe(state)

    def step(
        self, state: State, action: Float[Array, " action"], key: PRNGKeyArray
    ) -> tuple[State, TimeStep]:
        reward, done = jnp.float32(0), jnp.array(False)
        began_well = is_usable(_observe(state), getattr(state, self._data).qpos)
        if (model_key := state.info.get(_MODEL_KEY)) is not None:
            state = state.replace(info={k: x for k, x in state.info.items() if k != _MODEL_KEY})
        with jax.default_matmul_precision("highest"), self._with_model_of(model_key):
            for _ in range(self._repeat):
                # A step writes to the dictionaries of the state that it is given.
                state = self._typed(self._env.step(self._typed(state), action))
                reward, done = reward + state.reward * ~done, done | (state.done > 0)
        obs, owner = _observe(state), self.definition.__name__
        failed = ~is_usable(obs, reward)
        faults = {
            f"{owner}.reset": ~began_well,
            f"{owner}.step": began_well & failed & is_calm(getattr(state, self._data)),
        }
        state = self._with_model_key(state, model_key)
        return state, TimeStep(obs, reward, done, {}, failed | ~began_well, faults=faults)

    def digests(self) -> dict[str, str]:
        """Of what an environment of the user's own computes. Nothing for one of the library's."""
        if self.definition.__module__.partition(".")[0] in ("brax", "mujoco_playground"):
            return {}

        def play(key: PRNGKeyArray, action: Array) -> dict[str, Array]:
            state, obs = self.reset(key)
            # The second step also shows what the first left in the state.
            for _ in range(2):
                state, outcome = step(state, action, key)
            return {"reset": obs, "step": jnp.hstack(outcome[:3])}

        step = jax.jit(self.step)
        return digests.of_results(play, jax.random.PRNGKey(0), jnp.zeros(self.spaces.action_size))

    @functools.cached_property
    def home(self) -> Pose:
        """The pose that episodes start around. With one keyframe or none, that needs no trace."""
        if self.model.nkey < 2:
            return np.array(self.model.key_qpos[0] if self.model.nkey else self.model.qpos0)
        return usual_start(self.model, lambda key: getattr(self.reset(key)[0], self._data).qpos)

    def locate(self, state: State) -> Float[Array, " 2"]:
        return getattr(state, self._data).qpos[:2]

    def view(self, state: State) -> View:
        data = getattr(state, self._data)
        physics = Physics(*(getattr(data, name) for name in FIELDS))
        return View(physics, self.locate(state) if hasattr(self, "plane") else jnp.zeros(2))

    @contextlib.contextmanager
    def _with_model_of(self, model_key: PRNGKeyArray) -> Iterator[None]:
        """Lend the environment the model that its randomiser draws from that key."""
        if not self._randomizer:
            yield
            return
        env, nominal = self._env.unwrapped, self._env.mjx_model
        models, axes = self._randomizer(nominal, model_key[None])
        env._mjx_model = jax.tree.map(
            lambda axis, x: x if axis is None else x[0], axes, models, is_leaf=lambda x: x is None
        )
        try:
            yield
        finally:
            env._mjx_model = nominal

    def _with_model_key(self, state: State, model_key: PRNGKeyArray) -> State:
        if not self._randomizer:
            return state
        return state.replace(info=state.info | {_MODEL_KEY: model_key})

    def _typed(self, state: State) -> State:
        """A copy with the types of the first: a step may give a Python number for an array."""
        return jax.tree.map(lambda x, first: jnp.asarray(x, first.dtype), state, self._first)


def _observe(state: State) -> Float[Array, " obs"]:
    obs = state.obs
    if isinstance(obs, Mapping):
        if "state" not in obs:
            raise UsageError(
                f"The environment observes {', '.join(obs)}, and mcpjax takes an array, or the "
                "entry 'state' of a dictionary."
            )
        obs = obs["state"]
    return obs.astype(jnp.float32).ravel()
