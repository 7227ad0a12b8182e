"""Stepping a built task. Each call is compiled as a whole, and gives NumPy arrays."""

import functools

import jax
import numpy as np

from mcpjax.config.catalogue import own_name
from mcpjax.task.episodes import advance, begin_all, episode_keys
from tests import probes

KEY = np.zeros(2, np.uint32)


def row(tree, index=0):
    return jax.tree.map(lambda x: x[index], tree)


def first_step(env, action=1.0):
    """Return the first observation, and the state and the outcome of the step after it."""

    def play():
        state, obs = env.reset(KEY)
        return obs, *env.step(state, np.full(env.spaces.action_size, action, np.float32), KEY)

    return jax.device_get(jax.jit(play)())


def played(env, actions, envs=None):
    """Return the episode after each action and any reset, and each transition.

    With `envs`, so many environments take those actions, and are the second axis of every array.
    """

    def step(episodes, action):
        episodes, taken = advance(env, episodes, action)
        return episodes, (episodes, taken)

    def play(keys, actions):
        return jax.lax.scan(step, begin_all(env, keys), actions)[1]

    actions = np.float32(actions).reshape(len(actions), 1, -1).repeat(envs or 1, axis=1)
    found = jax.device_get(jax.jit(play)(episode_keys(0, envs or 1), actions))
    return found if envs else row(found, np.s_[:, 0])


def changed(state, **values):
    """Return the state with other values for those fields of its physics and those extras."""
    physics = {k: np.float32(values.pop(k)) for k in state.physics._fields if k in values}
    extras = {k: np.asarray(x, state.extras[k].dtype) for k, x in values.items()}
    return state._replace(physics=state.physics._replace(**physics), extras=state.extras | extras)


class Compiled:
    """A task whose reset and step are each compiled once."""

    def __init__(self, env):
        self.env, self._step = env, jax.jit(env.step)

    @functools.cached_property
    def starts(self):
        """The states and the observations of 1,000 starts."""
        return jax.device_get(jax.jit(jax.vmap(self.env.reset))(episode_keys(0, 1000)))

    def start(self, **values):
        return changed(row(self.starts[0]), **values)

    def step(self, state, action=0.0):
        action = np.broadcast_to(np.float32(action), self.env.spaces.action_size)
        return jax.device_get(self._step(state, action, KEY))


def shipped(name, engine="native", **settings):
    """Return a shipped task, which all tests with the same settings share."""
    return _shipped(own_name(name), engine, **settings)


@functools.cache
def _shipped(name, engine, **settings):
    return Compiled(probes.environment(name, engine, **settings))
