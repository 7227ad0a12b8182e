"""A teacher as training uses it: from a task's observations to the actions that it would take."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from mcpjax import digests
from mcpjax.agents.agent import Agent, Carry
from mcpjax.agents.layer import bounded
from mcpjax.config.conflicts import require_imported
from mcpjax.config.schema import Config
from mcpjax.errors import UsageError
from mcpjax.extensions import SHIPPED_TEACHER, TEACHERS
from mcpjax.networks.module import Weights, tracing
from mcpjax.spaces import Spaces
from mcpjax.teachers.arm import ArmScript

Rows = Float[Array, "rows size"]


class Advice(NamedTuple):
    name: str
    act: Callable[[Carry, Rows, Bool[Array, " rows"]], tuple[Rows, Carry]]
    """From its memory, the observations and which of them begin an episode, as an agent does."""
    perform: Callable[[Rows, Rows], Rows] | None = None
    """The same for a skill, which it is given as a one-hot."""
    digests: dict[str, str] | None = None
    """Of a script's code."""
    initial_carry: Callable[[int], Carry] = lambda rows: None

    def along(
        self, obs: Float[Array, "time envs obs"], first: Bool[Array, "time envs"]
    ) -> Float[Array, "time envs action"]:
        """Return its actions along a rollout, over which a hierarchy holds each skill."""

        def step(carry: Carry, now: tuple[Array, Array]) -> tuple[Carry, Rows]:
            return self.act(carry, *now)[::-1]

        return jax.lax.scan(step, self.initial_carry(obs.shape[1]), (obs, first))[1]


def from_run(name: str, agent: Agent, params: Weights, task: Spaces) -> Advice:
    if agent.skills or agent.frames > 1:
        problem = "must be told a skill" if agent.skills else "stacks frames"
        raise UsageError(f"--teacher {name} {problem}. A teacher acts on one observation alone.")
    columns = jnp.array([i for group in agent.spaces.groups for i in task.columns(group)])

    def act(carry: Carry, obs: Rows, first: Array) -> tuple[Rows, Carry]:
        action, carry, _ = agent.act(params, carry, obs[:, columns], first, None)
        return bounded(task, action), carry

    return Advice(f"The teacher {name}", act, initial_carry=agent.initial_carry)


def from_script(config: Config, task: Spaces) -> Advice | None:
    """If the run has one. Whatever is wrong with its shapes is refused here."""
    if not (name := config.imitation.script):
        return None
    require_imported("imitation.script", name, [SHIPPED_TEACHER, *TEACHERS])
    teacher = TEACHERS.get(name, ArmScript)()
    owner, obs = type(teacher).__name__, jnp.zeros((1, task.obs_size))

    def call(method: str, obs: Array, *skill: Array) -> Array:
        named = _Observation(f"{owner}.{method}", obs, task)
        with tracing(f"{owner}.{method}"):
            action = getattr(teacher, method)(named, *(x.argmax() for x in skill))
        if action is None or jnp.shape(action := jnp.asarray(action)) != (task.action_size,):
            raise UsageError(
                f"{owner}.{method} must return an action of the shape {(task.action_size,)}, and "
                f"gave {None if action is None else jnp.shape(action)}."
            )
        return jnp.asarray(action, jnp.float32)

    def for_rows(method: str) -> Callable[..., Rows]:
        return lambda *rows: bounded(task, jax.vmap(lambda *x: call(method, *x))(*rows))

    act, perform = for_rows("act"), None
    code = {"the teacher's act": digests.of_function(act, obs)}
    if config.discovers and config.discovery.objective == "teacher":
        if (count := len(teacher.skills)) != config.discovery.skills:
            remedy = f"Give --discovery.skills {count}" if count > 1 else "Name two or more there"
            raise UsageError(
                f"discovery.skills is {config.discovery.skills}, and {owner}.skills names {count}. "
                f"{remedy}."
            )
        perform = for_rows("perform")
        code["the teacher's perform"] = digests.of_function(perform, obs, jnp.zeros((1, count)))
    return Advice(owner, lambda carry, obs, first: (act(obs), carry), perform, code)


class _Observation(dict[str, Array]):
    def __init__(self, reader: str, obs: Float[Array, " obs"], task: Spaces) -> None:
        places = {group.name: task.columns(group) for group in task.groups}
        super().__init__({name: obs[x.start : x.stop] for name, x in places.items()})
        self._reader = reader

    def __missing__(self, name: Any) -> Array:
        raise UsageError(
            f"{self._reader} reads {name!r}, and the task's observation has {', '.join(self)}."
        )
