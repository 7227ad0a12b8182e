"""An agent plays deterministic episodes of a task, for evaluations, rollouts, plots and videos."""

import contextlib
import functools
import operator
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray
from numpy.typing import NDArray

from mcpjax.agents.agent import Agent, Memories
from mcpjax.agents.dense import Weights
from mcpjax.agents.layer import Info
from mcpjax.config.catalogue import TaskConfig
from mcpjax.errors import UsageError, warn
from mcpjax.physics.choice import compiler_options, device_for
from mcpjax.spaces import Observation
from mcpjax.task.engines import make_environment
from mcpjax.task.environment import Environment, Pool, View, score_name
from mcpjax.task.episodes import Actor, EnvState, EpisodeStats, Played, begin, episode_keys, play
from mcpjax.task.faults import accusation
from mcpjax.waits import waiting

Keep = Callable[[Environment, Played], Any]
"""What to keep of each step."""


class Trajectory(NamedTuple):
    """One episode, or its beginning. Every array has a row for each step."""

    view: View | None
    extras: dict[str, NDArray[np.float32]]
    """The agent's."""
    reward: NDArray[np.float32]
    obs: Observation
    metrics: dict[str, NDArray[np.float32]]
    """The task's."""
    action: NDArray[np.float32]
    next_obs: Observation
    terminated: NDArray[np.bool_]
    diverged: NDArray[np.bool_]
    overflowed: NDArray[np.bool_]


class Player:
    """The same seed gives the same episodes, whatever is kept of them."""

    def __init__(self, agent: Agent, env: Environment, engine: str = "native") -> None:
        self.spaces = env.spaces_with(agent.spaces.is_privileged)
        """The task's, as the agent observes it."""
        agent.spaces.check_fits(self.spaces)
        self.agent, self.env, self.engine, self._device = agent, env, engine, device_for(engine)
        self._blamed: set[str] = set()
        # JAX keeps a program while its function lives, so the function must not hold its owner.
        with self.computing():
            self.program = jax.jit(
                functools.partial(_play, agent, env),
                static_argnames=("steps", "keep"),
                compiler_options=compiler_options(engine),
            )

    @classmethod
    def on(
        cls, agent: Agent, task: TaskConfig, engine: str = "native", pool: Pool = Pool.TEST
    ) -> Self:
        with jax.default_device(device_for(engine)):
            env = make_environment(task, engine, pool)
        return cls(agent, env.for_skills() if agent.skills else env, engine)

    @waiting("Playing episodes")
    def play(
        self,
        params: Weights,
        seed: int,
        count: int,
        steps: int | None = None,
        keep: Keep | None = None,
        skill: Any = None,
        **choices: Any,
    ) -> tuple[EpisodeStats, Any]:
        """Return the episodes' totals, and what was kept of each step, by time and episode.

        Unless it is given a skill, a skill policy takes its skills in turn. The `choices` may give
        each episode a `goal`, or a `primitive` that acts alone.
        """
        steps = min(steps or self.env.episode_steps, self.env.episode_steps)
        arguments = (
            params,
            self.env.context.arrays,
            episode_keys(seed, count),
            self.skills(skill, count),
        )
        with self.computing():
            stats, kept = jax.device_get(
                self.program(*arguments, steps=steps, keep=keep, **choices)
            )
        counts = {method: int(x.sum()) for method, x in stats.faults.items() if x.any()}
        if counts.keys() - self._blamed:
            self._blamed |= counts.keys()
            warn(
                f"{accusation(counts)}, which ended {sum(counts.values())} of the {count} episodes "
                "that were played. Run `mcpjax check` for details."
            )
        return stats, kept

    def skills(self, skill: Any, count: int) -> Any:
        """Return the skill of each episode, or None for an agent without skills."""
        in_turn = skill is None and self.agent.skills
        return self.agent.skill_rows(
            np.arange(count) % self.agent.skills if in_turn else skill, count
        )

    def record(
        self, params: Weights, seed: int, count: int, steps: int, **choices: Any
    ) -> list[Trajectory]:
        """Play as `play` does, and keep all that can be drawn."""
        stats, batch = self.play(params, seed, count, steps, _trajectory, **choices)
        if batch.view and self.agent.skills:
            # A skill takes no notice of the task's goal.
            batch = batch._replace(view=batch.view._replace(heading=None, target=None))
        return [
            jax.tree.map(lambda x, row=row, length=length: x[:length, row], batch)
            for row, length in enumerate(stats.length)
        ]

    def showcase(
        self, params: Weights, seed: int, steps: int, skill: Any = None
    ) -> list[Trajectory]:
        """Record one episode, or for a skill policy that is not given a skill, one for each."""
        return self.record(
            params, seed, (skill is None and self.agent.skills) or 1, steps, skill=skill
        )

    def scene(self) -> Environment:
        if self.env.model is None:
            raise UsageError(f"The task {self.env.config.name} has no MuJoCo scene to draw.")
        return self.env

    @contextlib.contextmanager
    def computing(self) -> Iterator[None]:
        with jax.default_device(self._device), jax.default_matmul_precision("highest"):
            yield


def summary(stats: EpisodeStats, env: Environment) -> dict[str, float]:
    """Return the means over the episodes.

    Blowing up escapes no negative rewards. If the mean reward of a step is negative, an episode
    that blew up is charged that mean for each step that it missed.
    """
    played = stats.length - stats.diverged
    usual = min(float(stats.total_reward.sum()) / max(int(played.sum()), 1), 0.0)
    returns = stats.total_reward + np.float32(usual * (env.episode_steps - played) * stats.diverged)
    scores = {
        "return_mean": float(returns.mean()),
        "return_std": float(returns.std()),
        "length_mean": float(stats.length.mean()),
        "episodes": len(stats.length),
        "diverged": int(stats.diverged.sum()),
        "overflowed": int(stats.overflowed.sum()),
        "terminated_rate": float(stats.terminated.mean()),
    }
    for name, reduction in env.reductions.items():
        values = stats.totals[name] / (1 if reduction in ("sum", "final") else stats.length)
        scores[score_name(name, reduction)] = float(values.mean())
    return scores


def group_summaries(stats: EpisodeStats, env: Environment) -> dict[str, float]:
    """Return the summary of each group of episodes, under names such as `row=2/return_mean`."""
    scores = dict[str, float]()
    for name in (name for name, reduction in env.reductions.items() if reduction == "group"):
        labels = np.rint(stats.totals[name] / np.maximum(stats.length - stats.diverged, 1))
        for label in np.unique(labels):
            own = summary(jax.tree.map(operator.itemgetter(labels == label), stats), env)
            del own[score_name(name, "group")]
            scores |= {f"{name}={int(label)}/{key}": x for key, x in own.items()}
    return scores


def actor(agent: Agent, params: Weights, env: Environment, skill: Any = None) -> Actor:
    """Return the agent as `play` takes it. Groups that the task has renamed go by their places."""
    task = env.spaces_with(agent.spaces.is_privileged)

    def act(memories: Memories, episodes: EnvState) -> tuple[Array, Memories, Info]:
        obs = episodes.obs
        if any(not task.columns(group) for group in agent.spaces.groups):
            obs = agent.spaces.split(task.join(obs))
        return agent.act(params, memories, obs, episodes.length == 0, None, skill)

    return act


def _play(
    agent: Agent,
    env: Environment,
    params: Weights,
    arrays: Any,
    keys: PRNGKeyArray,
    skill: Any,
    steps: int,
    keep: Keep | None,
    goal: Float[Array, "episodes goal"] | None = None,
    primitive: Int[Array, " episodes"] | None = None,
) -> tuple[EpisodeStats, Any]:
    env, whole = env.given(arrays=arrays), actor(agent, params, env, skill)

    def act(memories: Memories, episodes: EnvState) -> tuple[Array, Memories, Info]:
        action, memories, info = whole(memories, episodes)
        if primitive is not None:
            action = agent.bound(info["primitive_means"][jnp.arange(len(keys)), primitive])
        return action, memories, info

    episodes = jax.vmap(lambda key, goal: begin(env.given(goal=goal), key))(keys, goal)
    memories = agent.initial_memories(len(keys))
    return play(env, act, memories, episodes, steps, lambda played: keep and keep(env, played))


def _trajectory(env: Environment, played: Played) -> Trajectory:
    before, outcome = played.before, played.transition.outcome
    view = (
        None
        if env.model is None and not env.plane
        else jax.vmap(env.view)(before.state, before.obs)
    )
    before_step: Any = view, played.info, outcome.reward, before.obs, outcome.metrics, played.action
    after_step: Any = outcome.obs, outcome.terminated, outcome.diverged, outcome.overflowed
    return Trajectory(*before_step, *after_step)
