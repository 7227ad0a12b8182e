"""Playing a task with random actions, to find what tracing it cannot."""

from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from mcpjax.config.tasks import TaskConfig
from mcpjax.errors import UsageError
from mcpjax.physics.choice import device_for, lacking, room_remedy
from mcpjax.spaces import Spaces
from mcpjax.tasks.faults import LARGEST, accusation
from mcpjax.tasks.registry import choose_engine
from mcpjax.tasks.task import Task, TimeStep

EPISODES, STEPS = 16, 200


def check(config: TaskConfig, asked: str) -> str:
    """An account of the task. Every fault that was found is in the UsageError."""
    task, engine, failures, caveat = choose_engine(config, asked)
    remark = failures + caveat
    steps = min(STEPS, task.episode_steps)
    with jax.default_device(device_for(engine)), jax.default_matmul_precision("highest"):
        keys = jax.random.split(jax.random.PRNGKey(0), (EPISODES, steps + 1))
        first, outcomes = jax.device_get(jax.jit(jax.vmap(lambda k: _play(task, k)))(keys))
    ended = outcomes.terminated | outcomes.diverged
    played = np.cumsum(ended, axis=1) - ended == 0
    if faults := list(_faults(task.spaces, engine, first, outcomes, played)):
        raise UsageError("\n  ".join([f"{config.name} fails on the {engine} engine:", *faults]))
    lines = [
        f"{config.name} has no fault in {EPISODES} random episodes on the {engine} engine.{remark}",
        f"observation  {task.spaces.describe()}",
        f"action       {task.spaces.action_size}",
        f"episodes     {played.sum(axis=1).mean():.0f} steps on average, of at most {steps} here",
        f"reward       {outcomes.reward[played].mean():.3g} a step",
        *(f"  {name}  {x[played].mean():.3g}" for name, x in outcomes.metrics.items()),
    ]
    if not np.ptp(outcomes.reward[played]):
        lines.append("Random actions never changed the reward, so it may be hard to learn from.")
    if unconverged := np.sum(played & outcomes.unconverged):
        lines.append(f"The constraint solver did not converge in {unconverged} steps.")
    if simulation := getattr(task, "simulation", None):
        lines += [reason for reason in lacking(simulation.engine.model) if reason not in remark]
    return "\n".join(lines)


def _play(task: Task, keys: PRNGKeyArray) -> tuple[Array, TimeStep]:
    low, high = jnp.array(task.spaces.action_low), jnp.array(task.spaces.action_high)

    def step(state: Any, key: PRNGKeyArray) -> tuple[Any, TimeStep]:
        action_key, step_key = jax.random.split(key)
        action = jax.random.uniform(action_key, low.shape, minval=low, maxval=high)
        return task.step(state, action, step_key)

    state, obs = task.reset(keys[0])
    return obs, jax.lax.scan(step, state, keys[1:])[1]


def _faults(spaces: Spaces, engine: str, first: Any, outcomes: Any, played: Any) -> Iterator[str]:
    def when(wrong: Any) -> str:
        return f"in {wrong.any(axis=1).sum()} episodes, first at step {wrong.any(0).argmax() + 1}"

    blamed = {method: played & x for method, x in (outcomes.faults or {}).items()}
    blown_up = played & outcomes.diverged & ~np.any([np.zeros_like(played), *blamed.values()], 0)
    sound = played & ~blown_up
    for method, wrong in blamed.items():
        if wrong.any():
            yield f"{accusation({method: 1})}, {when(wrong)}."
    values = {"the reward": outcomes.reward} | {f"'{k}'": x for k, x in outcomes.metrics.items()}
    for group in spaces.groups:
        columns, name = spaces.columns(group), f"the observation '{group.name}'"
        values[name] = np.abs(outcomes.obs[..., columns]).max(axis=-1)
        if not np.isfinite(first[:, columns]).all():
            yield f"At the start of an episode, {name} is NaN or infinite."
    for name, x in values.items():
        if (wrong := sound & ~np.isfinite(x)).any():
            yield f"After a step, {name} is NaN or infinite, {when(wrong)}."
        elif (wrong := sound & (np.abs(x) > LARGEST)).any():
            yield f"After a step, {name} is too large, {when(wrong)}."
    if (wrong := blown_up & ~outcomes.overflowed).any():
        yield (
            f"The simulation blows up {when(wrong)}. Lower the model's timestep or its gears, "
            "or give its joints armature and damping."
        )
    if (wrong := played & outcomes.overflowed).any():
        yield f"The engine drops contacts {when(wrong)}. {room_remedy(engine)}"
    if (outcomes.terminated & ~outcomes.diverged)[:, 0].all():
        yield "Every episode is terminated at its first step."
