"""A task's episodes, one after another, for a caller's own JAX program."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from mcpjax.errors import UsageError
from mcpjax.tasks.episodes import EnvState, Step, advance, begin
from mcpjax.tasks.external import ExternalTask
from mcpjax.tasks.task import Task


class EnvStep(NamedTuple):
    """What `Env.reset` and `Env.step` give, and the next step takes."""

    obs: Float[Array, " obs"]
    """What to act on. After an episode's last step, it is the next one's first."""
    reward: Float[Array, ""]
    """Of the step that led here."""
    terminated: Bool[Array, ""]
    """That step ended an episode, by the task's rules or by a blow-up."""
    truncated: Bool[Array, ""]
    """It reached the time limit."""
    final_obs: Float[Array, " obs"]
    """What that step led to before any reset, to bootstrap from."""
    info: dict[str, Array]
    """Metrics and reward terms, `diverged`, `overflowed` and the `episode_return` so far."""
    internal: Any
    """The simulation and the random key."""


class Stream:
    def __init__(self, task: Task) -> None:
        self._task = task
        self._compiled_reset, self._compiled_step = jax.jit(self._reset), jax.jit(self._step)

    def reset(self, key: PRNGKeyArray) -> EnvStep:
        try:
            # The caller's keys may be of another generator than the tasks'.
            bits = jax.random.bits(key, (2,), jnp.uint32)
        except (TypeError, ValueError):
            raise UsageError(
                "reset takes one key, such as jax.random.key(0). For a batch, use jax.vmap."
            ) from None
        return EnvStep(*self._compiled_reset(bits))

    def step(self, state: EnvStep, action: Any) -> EnvStep:
        if not isinstance(state, EnvStep):
            raise UsageError("step takes what reset or the last step gave, and then an action.")
        action, size = jnp.asarray(action, jnp.float32), self._task.spaces.action_size
        if action.shape != (size,) or state.reward.shape:
            raise UsageError(
                f"step is for one environment and an action of shape ({size},), and was given "
                f"{state.reward.size} and {action.shape}. For a batch, use jax.vmap."
            )
        return EnvStep(*self._compiled_step(*state.internal, action))

    def _reset(self, key: PRNGKeyArray) -> EnvStep:
        key, start_key = jax.random.split(key)
        with jax.default_matmul_precision("highest"):
            episode = begin(self._task, start_key)
        like = jax.eval_shape(self._step, episode, key, jnp.zeros(self._task.spaces.action_size))
        blank = jax.tree.map(lambda x: jnp.zeros(x.shape, x.dtype), like)
        # A scan needs the very types that a step gives.
        internal = jax.tree.map(lambda x, y: jnp.asarray(x, y.dtype), (episode, key), like.internal)
        return EnvStep(*blank._replace(obs=episode.obs, final_obs=episode.obs, internal=internal))

    def _step(self, episode: EnvState, key: PRNGKeyArray, action: Array) -> EnvStep:
        spaces, (key, step_key) = self._task.spaces, jax.random.split(key)
        action = jnp.clip(action, jnp.array(spaces.action_low), jnp.array(spaces.action_high))
        if hasattr(self._task, "simulation") or isinstance(self._task, ExternalTask):
            episode, action = _without_gradient((episode, action))
        with jax.default_matmul_precision("highest"):
            episode, step = advance(self._task, episode, action, step_key)
        return _shown(episode, step, key)


@jax.custom_jvp
def _without_gradient(inputs: Any) -> Any:
    """Return the inputs. Differentiating them raises our error, and not an engine's."""
    return inputs


@_without_gradient.defjvp
def _refuse_gradient(*_: Any) -> Any:
    raise UsageError(
        "The physics has no gradient, so JAX cannot differentiate Env.step. Give it "
        "jax.lax.stop_gradient(action), and use a policy gradient."
    )


def _shown(episode: EnvState, step: Step, key: PRNGKeyArray) -> EnvStep:
    obs, reward, terminated, metrics, diverged, overflowed, *_ = step.outcome
    flags = {"diverged": jnp.asarray(diverged), "overflowed": jnp.asarray(overflowed)}
    info = metrics | flags | {"episode_return": step.total_reward}
    truncated = step.done & ~terminated
    return EnvStep(episode.obs, reward, terminated, truncated, obs, info, (episode, key))
