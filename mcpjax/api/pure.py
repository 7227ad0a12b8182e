"""An agent within a caller's own JAX program. Shapes are checked, and traced values cannot be."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax.core import FrozenDict
from jaxtyping import Array

from mcpjax.agents.agent import Agent, Memories
from mcpjax.agents.dense import Weights
from mcpjax.agents.normalization import OBSERVATIONS, RunningStats
from mcpjax.errors import UsageError, unknown
from mcpjax.spaces import Observation


def parameters(agent: Agent, arrays: Weights) -> Mapping[str, Array]:
    """Return the weights, without the critics', which no action depends on."""
    return _read_only({name: arrays[name] for name in agent.shapes if not _is_statistic(name)})


def statistics(agent: Agent, arrays: Weights) -> Mapping[str, Array]:
    """Return the statistics of every layer's inputs."""
    return _read_only({name: arrays[name] for name in agent.shapes if _is_statistic(name)})


def _is_statistic(name: str) -> bool:
    return any(f"/{name}".endswith(f"/{OBSERVATIONS}/{x}") for x in RunningStats._fields)


def _read_only(arrays: Weights) -> Mapping[str, Array]:
    with jax.ensure_compile_time_eval():
        return FrozenDict({name: jnp.asarray(x, jnp.float32) for name, x in arrays.items()})


def checked(agent: Agent, params: Mapping[str, Any]) -> dict[str, Any]:
    for name, array in params.items():
        if name not in agent.shapes:
            raise unknown("parameter", name, agent.shapes)
        if np.shape(array) != agent.shapes[name]:
            raise UsageError(
                f"{name} must have the shape {agent.shapes[name]}, not {np.shape(array)}."
            )
        if not np.isfinite(array).all():
            raise UsageError(f"{name} contains NaN or infinity. Give finite numbers.")
        if _is_statistic(name) and name.endswith("/var") and np.min(array) < 0:
            raise UsageError(f"{name} is a variance, so it cannot be negative.")
    return {name: np.array(array, np.float32) for name, array in params.items()}


def apply(
    agent: Agent,
    arrays: Weights,
    params: Any,
    obs: Any,
    state: Any,
    episode_start: Any,
    key: Any,
    skill: Any,
) -> tuple[Array, Any]:
    """Act with `params`, and with the statistics among `arrays`."""
    given, skills, is_single = _inputs(agent, arrays, params, obs, state, episode_start, skill)
    with jax.default_matmul_precision("highest"):
        action, memories, _ = agent.act(*given, key, skills)
    return jax.tree.map(lambda x: x[0] if is_single else x, (action, agent.pack(memories)))


def distribution(
    agent: Agent, arrays: Weights, params: Any, obs: Any, state: Any, episode_start: Any, skill: Any
) -> Any:
    """Return the first layer's distribution, as distrax's."""
    from mcpjax.api.distributions import as_distrax

    given, skills, is_single = _inputs(agent, arrays, params, obs, state, episode_start, skill)
    with jax.default_matmul_precision("highest"):
        outputs, _ = agent.step(*given, agent.command(skills), [agent.top])
    ours = jax.tree.map(lambda x: x[0] if is_single else x, outputs[agent.top.name].distribution)
    return as_distrax(ours, agent.top)


def _inputs(
    agent: Agent, arrays: Weights, params: Any, obs: Any, state: Any, episode_start: Any, skill: Any
) -> tuple[tuple[Weights, Memories, Observation, Array], Any, bool]:
    """Return the first arguments of `Agent.step`, the skills, and whether `obs` is unbatched."""
    fixed = statistics(agent, arrays)
    if not (isinstance(params, Mapping) and agent.shapes.keys() <= {*params, *fixed}):
        raise UsageError(
            "params must contain all of policy.params. The method apply takes the parameters "
            "first and the observation second."
        )
    obs = jnp.asarray(obs, jnp.float32)
    agent.spaces.check_observations(obs.shape)
    rows = jnp.atleast_2d(obs)
    memories, first = agent.initial_memories(len(rows)), jnp.ones(len(rows), bool)
    if state is not None and agent.state_size:
        if jnp.shape(state) != (*obs.shape[:-1], agent.state_size):
            raise UsageError(
                f"The state does not match observations of shape {obs.shape}. Pass the state "
                "that the previous step returned, or None to begin an episode."
            )
        memories = agent.unpack(jnp.reshape(state, (len(rows), -1)))
        first = jnp.full(len(rows), False if episode_start is None else episode_start, bool)
    given = {**fixed, **params}, memories, agent.spaces.split(rows), first
    return given, _skills(agent, skill, len(rows)), obs.ndim == 1


def _skills(agent: Agent, skill: Any, rows: int) -> Any:
    if not isinstance(skill, jax.core.Tracer):
        return agent.skill_rows(skill, rows)
    continuous = jnp.issubdtype(skill.dtype, jnp.floating)
    like = agent.skill_rows(np.full(skill.shape, continuous, skill.dtype), rows)
    assert like is not None
    return jnp.broadcast_to(skill, like.shape).astype(like.dtype)
