"""A task as an endless stream of episodes: time limits, resets and blown-up simulations."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from mcpjax.tasks.faults import usable
from mcpjax.tasks.task import State, Task, TimeStep
from mcpjax.tasks.traits import privileged, reset_after


class EnvState(NamedTuple):
    """One environment, part of the way through an episode."""

    state: State
    obs: Float[Array, " obs"]
    length: Int[Array, ""]
    total_reward: Float[Array, ""]


class Step(NamedTuple):
    """One step, as it was before any reset: `outcome.obs` is the true next observation."""

    outcome: TimeStep
    done: Bool[Array, ""]
    """The episode ended here, by termination or at the time limit."""
    length: Int[Array, ""]
    total_reward: Float[Array, ""]
    duration: Int[Array, ""] | int = 1
    """The control steps that this stands for. A selector's step is several."""
    privileged: Float[Array, " privileged"] | None = None


def begin(task: Task, key: PRNGKeyArray, previous: State = None) -> EnvState:
    state, obs = reset_after(task, key, previous)
    # A task that can have such a start reports it at the first step.
    return EnvState(state, usable(obs), jnp.int32(0), jnp.float32(0))


def take_step(
    task: Task, episode: EnvState, action: Float[Array, " action"], key: PRNGKeyArray
) -> tuple[EnvState, Step]:
    state, outcome = task.step(episode.state, action, key)
    outcome = _contain_divergence(outcome, action, episode.obs)
    length, total_reward = episode.length + 1, episode.total_reward + outcome.reward
    done = outcome.terminated | (length >= task.episode_steps)
    following = EnvState(state, outcome.obs, length, total_reward)
    return following, Step(outcome, done, length, total_reward, privileged=privileged(task, state))


def begin_if(task: Task, done: Bool[Array, ""], ongoing: EnvState, key: PRNGKeyArray) -> EnvState:
    anew = functools.partial(begin, task, key, ongoing.state)
    if getattr(task, "resets_with_physics", False):
        # Under vmap a branch is always computed, and a loop only while some environment needs it.
        return jax.lax.while_loop(
            lambda loop: loop[0], lambda _: (jnp.array(False), anew()), (done, ongoing)
        )[1]
    return jax.tree.map(functools.partial(jnp.where, done), anew(), ongoing)


def advance(
    task: Task, episode: EnvState, action: Float[Array, " action"], key: PRNGKeyArray
) -> tuple[EnvState, Step]:
    """Take a step, and begin a new episode if it ends this one."""
    step_key, reset_key = jax.random.split(key)
    ongoing, step = take_step(task, episode, action, step_key)
    return begin_if(task, step.done, ongoing, reset_key), step


def begin_all(task: Task, count: int, key: PRNGKeyArray) -> EnvState:
    return jax.vmap(functools.partial(begin, task))(jax.random.split(key, count))


def begin_staggered(task: Task, count: int, key: PRNGKeyArray) -> EnvState:
    """The first episodes are cut short at random, so that later rollouts hold all phases of one."""
    start_key, age_key = jax.random.split(key)
    ages = jax.random.randint(age_key, (count,), 0, task.episode_steps)
    return begin_all(task, count, start_key)._replace(length=ages)


def advance_all(
    task: Task, episodes: EnvState, action: Float[Array, "envs action"], key: PRNGKeyArray
) -> tuple[EnvState, Step]:
    return advance_each(task, episodes, action, jax.random.split(key, len(action)))


def advance_each(
    task: Task, episodes: EnvState, action: Float[Array, "envs action"], keys: PRNGKeyArray
) -> tuple[EnvState, Step]:
    """`advance` for each environment. No start is drawn in a step that ends no episode."""

    def take(episode: EnvState, action: Array, key: PRNGKeyArray) -> tuple[EnvState, Step]:
        return take_step(task, episode, action, jax.random.split(key)[0])

    def restart(done: Array, ongoing: EnvState, key: PRNGKeyArray) -> EnvState:
        return begin_if(task, done, ongoing, jax.random.split(key)[1])

    ongoing, step = jax.vmap(take)(episodes, action, keys)
    branches = jax.vmap(restart), lambda done, ongoing, keys: ongoing
    return jax.lax.cond(step.done.any(), *branches, step.done, ongoing, keys), step


def _contain_divergence(
    outcome: TimeStep, action: Float[Array, " action"], last_obs: Float[Array, " obs"]
) -> TimeStep:
    """End a blown-up episode without a reward, and let none of its numbers out."""
    finite = jnp.isfinite(outcome.obs).all() & jnp.isfinite(outcome.reward)
    diverged = outcome.diverged | ~finite | jnp.isnan(action).any()
    return TimeStep(
        obs=jnp.where(diverged, last_obs, outcome.obs),
        reward=jnp.where(diverged, 0.0, outcome.reward),
        terminated=outcome.terminated | diverged,
        metrics={name: jnp.where(diverged, 0.0, x) for name, x in outcome.metrics.items()},
        diverged=diverged,
        overflowed=jnp.asarray(outcome.overflowed),
        unconverged=jnp.asarray(outcome.unconverged) & ~diverged,
        faults=outcome.faults,
    )
