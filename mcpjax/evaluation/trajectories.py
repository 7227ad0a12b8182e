"""Playing a policy deterministically, and keeping all that can be drawn."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray
from numpy.typing import ArrayLike, NDArray

from mcpjax.agents.agent import Agent
from mcpjax.agents.policy import Transfer
from mcpjax.config.tasks import TaskConfig
from mcpjax.errors import UsageError
from mcpjax.evaluation.fit import check_fit
from mcpjax.hardware import cpu
from mcpjax.networks.module import Weights
from mcpjax.tasks.episodes import advance, begin
from mcpjax.tasks.pools import Pool
from mcpjax.tasks.registry import make_task
from mcpjax.tasks.task import Steerable, View, Visible
from mcpjax.tasks.traits import privileged


class Trajectory(NamedTuple):
    """One episode, or its beginning. Every array has a row for each step."""

    view: View | None
    extras: dict[str, NDArray[np.float32]]
    """The agent's."""
    reward: NDArray[np.float32]
    obs: NDArray[np.float32]
    metrics: dict[str, NDArray[np.float32]]
    """The task's."""
    action: NDArray[np.float32]
    next_obs: NDArray[np.float32]
    terminated: NDArray[np.bool_]
    diverged: NDArray[np.bool_]
    overflowed: NDArray[np.bool_]
    privileged: NDArray[np.float32] | None = None


class TrajectoryRecorder:
    """On the native engine and the CPU: a few environments gain nothing from an accelerator."""

    def __init__(self, agent: Agent, config: TaskConfig, steps: int) -> None:
        with jax.default_device(cpu()):
            self.agent, self.task = agent, make_task(config, "native", Pool.TEST)
        check_fit(agent.spaces, self.task.spaces)
        self.steps = min(steps, self.task.episode_steps)
        self.config = config
        self._compiled = jax.jit(self._play)

    def visible_task(self) -> Visible:
        if not isinstance(self.task, Visible):
            raise UsageError(f"The task {self.config.name} has no MuJoCo scene to draw.")
        return self.task

    def episodes(
        self, params: Weights, seed: int, count: int, skill: Any = None
    ) -> list[Trajectory]:
        if skill is None:
            return self._record(params, seed, count)
        return self._record(params, seed, count, skill=self.agent.skill_rows(skill, count))

    def showcase(self, params: Weights, seed: int, skill: Any = None) -> list[Trajectory]:
        """One episode; for a skill policy that is not told a skill, one for each."""
        return self.episodes(params, seed, (skill is None and self.agent.skills) or 1, skill)

    def towards(self, params: Weights, seed: int, degrees: ArrayLike) -> list[Trajectory]:
        """An episode for each heading, on a steerable task."""
        degrees = np.asarray(degrees, np.float32)
        return self._record(params, seed, len(degrees), degrees=degrees)

    def each_primitive(self, params: Weights, seed: int) -> list[Trajectory]:
        """An episode for each primitive, in which its mean is the action."""
        driver = self.agent.driver
        count = driver.policy.primitives + (
            isinstance(driver, Transfer) and driver.policy.adds_primitive
        )
        return self._record(params, seed, count, alone=np.arange(count))

    def _record(self, params: Weights, seed: int, count: int, **choices: Any) -> list[Trajectory]:
        """Unless told otherwise, a skill policy takes its skills in turn."""
        if self.agent.skills:
            choices.setdefault("skill", np.arange(count) % self.agent.skills)
        with jax.default_device(cpu()), jax.default_matmul_precision("highest"):
            keys = jax.random.split(jax.random.PRNGKey(np.uint32(seed)), (self.steps + 1, count))
            batch, done = jax.device_get(self._compiled(params, keys, **choices))
        lengths = np.where(done.any(axis=0), done.argmax(axis=0) + 1, self.steps)
        return [
            jax.tree.map(lambda x, row=row, length=length: x[:length, row], batch)
            for row, length in enumerate(lengths)
        ]

    def _play(
        self,
        params: Weights,
        keys: PRNGKeyArray,
        degrees: Float[Array, " rows"] | None = None,
        alone: Int[Array, " rows"] | None = None,
        skill: Int[Array, " rows"] | None = None,
    ) -> tuple[Trajectory, Array]:
        task, agent = self.task, self.agent

        def step(loop: Any, keys: PRNGKeyArray) -> tuple[Any, tuple[Trajectory, Array]]:
            episodes, carry = loop
            action, carry, extras = agent.act(
                params, carry, episodes.obs, episodes.length == 0, None, skill
            )
            if alone is not None:
                action = agent.bound(extras["primitive_means"][jnp.arange(len(alone)), alone])
            view = jax.vmap(task.view)(episodes.state) if isinstance(task, Visible) else None
            if view and agent.skills:
                # A skill takes no notice of the task's goal.
                view = View(view.physics, view.position)
            following, taken = jax.vmap(functools.partial(advance, task))(episodes, action, keys)
            outcome = taken.outcome
            kept: Any = view, extras, outcome.reward, episodes.obs, outcome.metrics
            kept += action, outcome.obs, outcome.terminated, outcome.diverged, outcome.overflowed
            hidden: Any = privileged(task, episodes.state)
            return (following, carry), (Trajectory(*kept)._replace(privileged=hidden), taken.done)

        episodes = jax.vmap(functools.partial(begin, task))(keys[0])
        if degrees is not None:
            assert isinstance(task, Steerable)
            state, obs = jax.vmap(task.reset_towards)(keys[0], degrees)
            episodes = episodes._replace(state=state, obs=obs)
        return jax.lax.scan(step, (episodes, agent.initial_carry(keys.shape[1])), keys[1:])[1]
