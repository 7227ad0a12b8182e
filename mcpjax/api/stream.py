"""A task's episodes, one after another, for a caller's own JAX program."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from mcpjax.errors import UsageError
from mcpjax.task.engines import solver_of
from mcpjax.task.environment import Environment
from mcpjax.task.episodes import EnvState, begin, restart_if, take_step


class EnvStep(NamedTuple):
    """The state that `Env.reset` and `Env.step` return. Pass it to the next `Env.step`."""

    obs: Float[Array, " obs"]
    """The observation to act on. If an episode just ended, it is the next episode's first."""
    reward: Float[Array, ""]
    """The reward of the step that led to this state."""
    terminated: Bool[Array, ""]
    """Whether the step ended the episode, by the task's rules or because the simulation
    diverged."""
    truncated: Bool[Array, ""]
    """Whether the episode reached its time limit, or the task truncated it."""
    final_obs: Float[Array, " obs"]
    """The observation after the step and before any reset. Use it to bootstrap the value."""
    info: dict[str, Array]
    """The task's metrics and reward terms, the flags `diverged` and `overflowed` (the engine
    dropped contacts), and the `episode_return` so far."""
    internal: Any
    """The state of the simulation and the random key. Do not change it."""


class Stream:
    def __init__(self, env: Environment) -> None:
        self._env, self._arrays = env, env.context.arrays
        self._compiled_reset, self._compiled_step = jax.jit(self._reset), jax.jit(self._step)

    def reset(self, key: PRNGKeyArray) -> EnvStep:
        try:
            # A key of another generator than the tasks' is replaced by bits drawn from it.
            bits, own = jax.random.bits(key, (2,), jnp.uint32), jax.random.key_data(key)
        except (TypeError, ValueError):
            raise UsageError(
                "Env.reset takes one random key, such as jax.random.key(0). "
                "For a batch, use jax.vmap."
            ) from None
        return EnvStep(*self._compiled_reset(self._arrays, own if own.shape == (2,) else bits))

    def step(self, state: EnvStep, action: Any) -> EnvStep:
        if not isinstance(state, EnvStep):
            raise UsageError(
                "Env.step takes the state that reset or the previous step returned, "
                "and then an action."
            )
        action, size = jnp.asarray(action, jnp.float32), self._env.spaces.action_size
        if action.shape != (size,) or state.reward.shape:
            raise UsageError(
                f"Env.step takes one state and an action of shape ({size},), but it was given "
                f"{state.reward.size} state(s) and an action of shape {action.shape}. "
                "For a batch, use jax.vmap."
            )
        return EnvStep(*self._compiled_step(self._arrays, state.internal, action))

    def _reset(self, arrays: Any, key: PRNGKeyArray) -> EnvStep:
        with jax.default_matmul_precision("highest"):
            episode = begin(self._env.given(arrays=arrays), key)
        like = jax.eval_shape(self._step, arrays, episode, jnp.zeros(self._env.spaces.action_size))
        blank = jax.tree.map(lambda x: jnp.zeros(x.shape, x.dtype), like)
        obs = self._env.spaces.join(episode.obs)
        # A scan needs the very types that a step gives.
        internal = jax.tree.map(lambda x, y: jnp.asarray(x, y.dtype), episode, like.internal)
        return EnvStep(*blank._replace(obs=obs, final_obs=obs, internal=internal))

    def _step(self, arrays: Any, episode: EnvState, action: Array) -> EnvStep:
        env, spaces = self._env.given(arrays=arrays), self._env.spaces
        action = jnp.clip(action, jnp.array(spaces.action_low), jnp.array(spaces.action_high))
        if solver_of(env):
            episode, action = _without_gradient((episode, action))
        with jax.default_matmul_precision("highest"):
            episode, (outcome, done, _, total_reward, *_) = take_step(env, episode, action)
            episode = restart_if(env, done, episode)
        flags = {"diverged": outcome.diverged, "overflowed": outcome.overflowed}
        info = outcome.metrics | flags | {"episode_return": total_reward}
        results = outcome.reward, outcome.terminated, outcome.truncated, spaces.join(outcome.obs)
        return EnvStep(spaces.join(episode.obs), *results, info, episode)


@jax.custom_jvp
def _without_gradient(inputs: Any) -> Any:
    """Return the inputs. Differentiating them raises our error, and not an engine's."""
    return inputs


@_without_gradient.defjvp
def _refuse_gradient(*_: Any) -> Any:
    raise UsageError(
        "The physics has no gradient, so JAX cannot differentiate Env.step. Pass "
        "jax.lax.stop_gradient(action) as the action, and use a policy gradient method."
    )
