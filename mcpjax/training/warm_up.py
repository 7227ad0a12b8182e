"""Starting the statistics on uniformly random actions, in episodes of their own."""

import functools
from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import PRNGKeyArray

from mcpjax.agents.rollout import Transitions, rollout
from mcpjax.config.schema import Config
from mcpjax.networks.distributions import Uniform
from mcpjax.tasks.episodes import EnvState, advance_all, begin_all
from mcpjax.tasks.task import Task

State = TypeVar("State")


def warm_up(
    config: Config,
    task: Task,
    observe: Callable[[State, Transitions], State],
    state: State,
    key: PRNGKeyArray,
) -> State:
    """Show `observe` each rollout."""
    sizes, spaces = config.learner, task.spaces
    bounds = (jnp.array([x] * sizes.envs) for x in (spaces.action_low, spaces.action_high))
    uniform = Uniform(*bounds)
    dynamics = functools.partial(advance_all, task)

    def gather(
        carry: tuple[State, EnvState], key: PRNGKeyArray
    ) -> tuple[tuple[State, EnvState], None]:
        episodes, transitions = rollout(
            lambda _: uniform, dynamics, carry[1], sizes.rollout_steps, sizes.gamma, key
        )
        return (observe(carry[0], transitions), episodes), None

    keys = jax.random.split(key, config.warm_up_steps // sizes.batch_size + 1)
    return jax.lax.scan(gather, (state, begin_all(task, sizes.envs, keys[0])), keys[1:])[0][0]
