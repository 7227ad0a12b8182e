"""Episodes: the one auto-reset, and the one loop that plays them.

Each environment carries its own random key. So a seed gives the same episodes in an evaluation, a
video, the checker, `Env` and Gymnasium, however many environments are stepped together.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray
from numpy.typing import NDArray

from mcpjax.loops import avoids_branches
from mcpjax.spaces import Observation
from mcpjax.task.environment import Environment, TimeStep, select
from mcpjax.task.faults import WILDEST, usable


class EnvState(NamedTuple):
    """One environment, part of the way through an episode."""

    state: Any
    obs: Observation
    length: Int[Array, ""]
    limit: Int[Array, ""]
    """The time limit of this episode. Training may cut the first one short."""
    total_reward: Float[Array, ""]
    key: PRNGKeyArray


class Transition(NamedTuple):
    """One step, as it was before any reset: `outcome.obs` is the true next observation."""

    outcome: TimeStep
    done: Bool[Array, ""]
    """The episode ended here, by termination or by truncation."""
    length: Int[Array, ""]
    total_reward: Float[Array, ""]
    duration: Int[Array, ""] | int = 1
    """The control steps that this stands for. A selector's step is several."""
    raw: TimeStep | None = None
    """The outcome before the numbers of a blow-up were removed, for the checker."""


class EpisodeStats(NamedTuple):
    """Every array has an entry for each episode."""

    total_reward: Any
    length: Any
    ended: Any
    terminated: Any
    diverged: Any
    overflowed: Any
    """The engine dropped contacts in some step."""
    bad_action: Any
    """The actor returned NaN for an ordinary observation."""
    totals: dict[str, Any]
    """The sums of the cost and of the task's metrics."""
    faults: dict[str, Any]


class Played(NamedTuple):
    """One step of a batch of episodes, as `play` offers it to be kept."""

    before: EnvState
    action: Float[Array, "episodes action"]
    info: dict[str, Array]
    """What the actor reported."""
    transition: Transition
    after: EnvState


Actor = Callable[[Any, EnvState], tuple[Array, Any, dict[str, Array]]]
"""From its memory and a batch of episodes, it gives the actions, its next memory and its info."""


def episode_keys(seed: int, count: int) -> NDArray[np.uint32]:
    """Return the keys of a seed's first episodes. The first is `jax.random.PRNGKey(seed)`."""
    high, low = divmod(seed, 2**32)
    numbers = (high * 0x9E3779B1 % 2**32 + np.arange(count, dtype=np.int64)) % 2**32
    return np.stack([numbers, np.full(count, low)], axis=1).astype(np.uint32)


def begin(env: Environment, key: PRNGKeyArray, previous: Any = None) -> EnvState:
    key, start_key = jax.random.split(key)
    state, obs = env.reset(start_key, previous)
    # A task that can have an unusable start reports it at the first step.
    obs = jax.tree.map(usable, obs)
    return EnvState(state, obs, jnp.int32(0), jnp.int32(env.episode_steps), jnp.float32(0), key)


def begin_all(env: Environment, keys: Any) -> EnvState:
    return jax.vmap(functools.partial(begin, env))(keys)


def take_step(env: Environment, episode: EnvState, action: Array) -> tuple[EnvState, Transition]:
    """Step one environment, and do not reset it. A blow-up ends the episode with no reward."""
    key, step_key = jax.random.split(episode.key)
    state, raw = env.step(episode.state, action, step_key)
    terminated, length = raw.terminated, episode.length + 1
    if not env.ends_at_success and "success" in raw.metrics:
        terminated &= raw.metrics["success"] <= 0
    terminated |= raw.diverged
    truncated = (raw.truncated | (length >= episode.limit)) & ~terminated
    done = terminated | truncated
    # A final metric counts only in the last step, so that its sum is its value.
    metrics = {
        k: x * done if env.reductions.get(k) == "final" else x for k, x in raw.metrics.items()
    }
    numbers = raw.reward, metrics, raw.counts
    reward, metrics, counts = jax.tree.map(lambda x: jnp.where(raw.diverged, 0.0, x), numbers)
    outcome = raw._replace(
        obs=select(raw.diverged, episode.obs, raw.obs),
        reward=reward,
        terminated=terminated,
        truncated=truncated,
        metrics=metrics,
        unconverged=raw.unconverged & ~raw.diverged,
        counts=counts,
    )
    total_reward = episode.total_reward + reward
    following = EnvState(state, outcome.obs, length, episode.limit, total_reward, key)
    return following, Transition(outcome, done, length, total_reward, raw=raw)


def restart_if(env: Environment, done: Bool[Array, ""], episode: EnvState) -> EnvState:
    """The auto-reset: return the environment's next episode if `done`, and otherwise this one."""
    anew = functools.partial(begin, env, episode.key, episode.state)
    if env.resets_with_physics and not avoids_branches():
        # Under vmap a branch is always computed, and a loop only while some environment needs it.
        return jax.lax.while_loop(
            lambda loop: loop[0], lambda _: (jnp.array(False), anew()), (done, episode)
        )[1]
    return select(done, anew(), episode)


def restart_where(env: Environment, done: Bool[Array, " envs"], episodes: EnvState) -> EnvState:
    """`restart_if` for a batch. A CPU draws no start if no episode is done."""
    restart = jax.vmap(functools.partial(restart_if, env))
    if avoids_branches():
        return restart(done, episodes)
    return jax.lax.cond(done.any(), restart, lambda _, same: same, done, episodes)


def advance(env: Environment, episodes: EnvState, action: Array) -> tuple[EnvState, Transition]:
    """Step a batch, and begin a new episode wherever that ends one."""
    ongoing, step = jax.vmap(functools.partial(take_step, env))(episodes, action)
    return restart_where(env, step.done, ongoing), step._replace(raw=None)


def play(
    env: Environment,
    act: Actor,
    memory: Any,
    episodes: EnvState,
    steps: int,
    keep: Callable[[Played], Any] = lambda played: None,
    slots: NDArray[np.intp] | None = None,
) -> tuple[EpisodeStats, Any]:
    """Play each of the episodes to its end, or for at most `steps`.

    Each environment plays exactly one, since taking the first to end would favour short episodes.
    What `keep` returns is stacked by time. To keep only some steps, give `slots` the row for
    each step of each episode, or -1 to discard that step.
    """

    @jax.jit
    def step(before: EnvState, memory: Any) -> Any:
        action, memory, info = act(memory, before)
        after, taken = jax.vmap(functools.partial(take_step, env))(before, action)
        outcome = taken.outcome
        calm = jnp.abs(env.spaces.join(before.obs)).max(axis=1) <= WILDEST
        bad_action = jnp.isnan(action).any(axis=1) & calm
        flags = outcome.terminated, outcome.diverged, outcome.overflowed, bad_action
        totals = {name: outcome.metrics[name] for name in env.reductions}
        stats = EpisodeStats(
            taken.total_reward, taken.length, taken.done, *flags, totals, outcome.faults
        )
        return after, memory, stats, keep(Played(before, action, info, taken, after))

    def store(time: Array, trace: Array, now: Array) -> Array:
        if slots is None:
            return trace.at[time].set(now)
        row = jnp.asarray(slots)[time]
        return trace.at[jnp.where(row < 0, rows, row), jnp.arange(len(row))].set(now, mode="drop")

    def go_on(loop: Any) -> Any:
        time, before, memory, stats, trace = loop
        after, memory, latest, kept = step(before, memory)
        totals = jax.tree.map(jnp.add, stats.totals, latest.totals)
        latest = latest._replace(totals=totals, overflowed=stats.overflowed | latest.overflowed)
        stats = jax.vmap(select)(stats.ended, stats, latest)
        # An episode that is over waits in its last sound state.
        after = jax.vmap(select)(stats.ended, before, after)
        return (
            time + 1,
            after,
            memory,
            stats,
            jax.tree.map(functools.partial(store, time), trace, kept),
        )

    rows = steps if slots is None else int(slots.max()) + 1
    *_, stats, kept = step.eval_shape(episodes, memory)
    stats = jax.tree.map(lambda x: jnp.zeros(x.shape, x.dtype), stats)
    trace = jax.tree.map(lambda x: jnp.zeros((rows, *x.shape), x.dtype), kept)
    *_, stats, trace = jax.lax.while_loop(
        lambda loop: (loop[0] < steps) & ~loop[3].ended.all(),
        go_on,
        (jnp.int32(0), episodes, memory, stats, trace),
    )
    return stats, trace
