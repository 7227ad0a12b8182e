"""A teacher as training uses it: the actions that it would take, and starts along its episodes."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from mcpjax import digests
from mcpjax.agents.agent import Agent, Memories
from mcpjax.agents.dense import Weights
from mcpjax.agents.layer import bounded
from mcpjax.agents.networks import tracing
from mcpjax.errors import UsageError
from mcpjax.extensions import SHIPPED_TEACHERS, TEACHERS, is_shipped, require_imported
from mcpjax.spaces import Observation, Spaces
from mcpjax.task.environment import Environment
from mcpjax.task.episodes import EnvState, Played, begin_all, episode_keys, play
from mcpjax.waits import waiting

Rows = Float[Array, "rows size"]

EPISODES, MOMENTS = 128, 32
"""The teacher plays so many episodes, the same for every seed, and each gives that many starts."""


class Advice(NamedTuple):
    name: str
    act: Callable[[Any, Observation, Bool[Array, " rows"]], tuple[Rows, Any]]
    """From its memory, the observations and which of them begin an episode, as an agent does."""
    perform: Callable[[Observation, Rows], Rows] | None = None
    """The same for a skill, which it is given as a one-hot."""
    digests: dict[str, str] | None = None
    """Of a script's code."""
    initial_memory: Callable[[int], Any] = lambda rows: None

    def along(
        self, obs: Observation, first: Bool[Array, "time envs"]
    ) -> Float[Array, "time envs action"]:
        """Return its actions along a rollout, over which a hierarchy holds each skill."""

        def step(memory: Any, now: tuple[Observation, Array]) -> tuple[Any, Rows]:
            return self.act(memory, *now)[::-1]

        return jax.lax.scan(step, self.initial_memory(first.shape[1]), (obs, first))[1]


def from_run(name: str, agent: Agent, params: Weights, task: Spaces) -> Advice:
    if agent.skills or any(layer.normalize.frames > 1 or layer.gru for layer in agent.layers):
        problem = "must be told a skill" if agent.skills else "has an observation history or a GRU"
        raise UsageError(
            f"--teacher {name} {problem}. A teacher must act on the current observation alone."
        )

    def act(memories: Memories, obs: Observation, first: Array) -> tuple[Rows, Memories]:
        action, memories, _ = agent.act(params, memories, obs, first)
        return bounded(task, action), memories

    return Advice(f"The teacher {name}", act, initial_memory=agent.initial_memories)


def from_script(name: str, task: Spaces, skills: int = 0) -> Advice:
    """Return the `Teacher` of that name, to teach so many skills. Wrong shapes are refused."""
    if name in SHIPPED_TEACHERS and name not in TEACHERS:
        raise UsageError(
            "The scripted teacher 'arm' is for stack-2-bricks and reassemble-3-bricks only."
        )
    require_imported("imitation.script", name, {*SHIPPED_TEACHERS, *TEACHERS})
    teacher = TEACHERS[name]()
    owner, obs = type(teacher).__name__, jnp.zeros((1, task.obs_size))

    def call(method: str, obs: Observation, *skill: Array) -> Array:
        named = _Observation(f"{owner}.{method}", obs, task)
        with tracing(f"{owner}.{method}"):
            action = getattr(teacher, method)(named, *(x.argmax() for x in skill))
        if action is None or jnp.shape(action := jnp.asarray(action)) != (task.action_size,):
            raise UsageError(
                f"{owner}.{method} must return an action of the shape {(task.action_size,)}, but "
                f"it returned {None if action is None else jnp.shape(action)}."
            )
        return jnp.asarray(action, jnp.float32)

    def for_rows(method: str) -> Callable[..., Rows]:
        return lambda *rows: bounded(task, jax.vmap(lambda *x: call(method, *x))(*rows))

    def digest(method: Callable[..., Rows], *skill: Array) -> str:
        def flat(obs: Array, *skill: Array) -> Array:
            return bounded(task, jax.vmap(lambda x, *z: method(task.split(x), *z))(obs, *skill))

        return digests.of_function(flat, obs, *skill)

    code = {"the teacher's act": digest(functools.partial(call, "act"))}
    if skills:
        if (count := len(teacher.skills)) != skills:
            remedy = f"Give --discovery.skills {count}" if count > 1 else "List at least two"
            raise UsageError(
                f"discovery.skills is {skills}, and {owner}.skills names {count}. {remedy}."
            )
        code["the teacher's perform"] = digest(
            functools.partial(call, "perform"), jnp.zeros((1, count))
        )
    act, perform = for_rows("act"), for_rows("perform") if skills else None
    code = {} if is_shipped(type(teacher)) else code
    return Advice(owner, lambda memory, obs, first: (act(obs), memory), perform, code)


class _Observation(dict[str, Array]):
    def __init__(self, reader: str, obs: Observation, task: Spaces) -> None:
        super().__init__({group.name: obs[group.name] for group in task.groups})
        self._reader = reader

    def __missing__(self, name: Any) -> Array:
        raise UsageError(
            f"{self._reader} reads {name!r}, but the observation's groups are {', '.join(self)}."
        )


@waiting("Playing the teacher's episodes")
def demonstrations(env: Environment, advice: Advice, horizon: int) -> Any:
    """Return states at random steps of the teacher's episodes (Popov et al. 2017)."""
    order = np.random.RandomState(0).rand(horizon, EPISODES).argsort(axis=0)
    slots = np.where(order < MOMENTS, order, -1)

    def act(memory: Any, episodes: EnvState) -> tuple[Rows, Any, dict[str, Array]]:
        return *advice.act(memory, episodes.obs, episodes.length == 0), {}

    def keep(played: Played) -> Any:
        return played.after.state, played.after.length, played.transition.done

    @jax.jit
    def demonstrate(arrays: Any) -> Any:
        own = env.given(arrays=arrays)
        episodes = begin_all(own, episode_keys(0, EPISODES))
        # The horizon may lie beyond the time limit of training.
        episodes = episodes._replace(limit=jnp.maximum(episodes.limit, horizon + 1))
        return play(own, act, advice.initial_memory(EPISODES), episodes, horizon, keep, slots)

    with jax.default_matmul_precision("highest"):
        stats, (states, lengths, ended) = jax.device_get(demonstrate(env.context.arrays))
    if stats.bad_action.any():
        raise UsageError(f"{advice.name}.act returned NaN. Make it finite for every observation.")
    if not (sound := (lengths > 0) & (lengths <= stats.length) & ~ended).any():
        raise UsageError(
            f"{advice.name} ended all of its episodes too early, so it provides no start states. "
            "Lower imitation.horizon."
        )
    return jax.tree.map(lambda x: jnp.asarray(x[sound]), states)
