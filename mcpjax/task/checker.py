"""Playing a task with random actions, to find what tracing it cannot."""

from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PRNGKeyArray

from mcpjax.config.catalogue import TaskConfig
from mcpjax.errors import UsageError
from mcpjax.physics.choice import device_for, lacking, room_remedy
from mcpjax.spaces import POSITION, Observation
from mcpjax.task.definition import Task
from mcpjax.task.engines import choose_engine
from mcpjax.task.environment import Environment, Pool, TimeStep
from mcpjax.task.episodes import EnvState, EpisodeStats, begin_all, episode_keys, play
from mcpjax.task.faults import LARGEST, accusation
from mcpjax.waits import waiting

EPISODES, STEPS = 16, 200


@waiting("Playing the task with random actions")
def check(config: TaskConfig, asked: str) -> str:
    """Return an account of the task, or raise a `UsageError` that names every fault found."""
    env, engine, failures, caveat = choose_engine(config, asked, Pool.TEST)
    remark = failures + caveat
    steps = min(STEPS, env.episode_steps)
    with jax.default_device(device_for(engine)), jax.default_matmul_precision("highest"):
        compiled = jax.jit(lambda arrays: _play(env.given(arrays=arrays), steps))
        first, stats, outcomes = jax.device_get(compiled(env.context.arrays))
    outcomes = jax.tree.map(lambda x: x.swapaxes(0, 1), outcomes)
    played = np.arange(steps) < stats.length[:, None]
    if faults := list(_faults(env, engine, first, outcomes, played)):
        raise UsageError("\n  ".join([f"{config.name} fails on the {engine} engine:", *faults]))
    means = {name: f"  {name}  {x[played].mean():.3g}" for name, x in outcomes.metrics.items()}
    terms = [means.pop(name) for name in list(means) if name.startswith("reward_")]
    limit = f"The check stops them after {steps} of the task's {env.episode_steps} steps."
    lines = [
        f"{config.name} has no fault in {EPISODES} random episodes on the {engine} engine.{remark}",
        f"observation  {env.spaces.describe()}",
        f"action       {env.spaces.action_size}",
        f"episodes     {played.sum(axis=1).mean():.0f} steps on average."
        + f" {limit}" * (steps < env.episode_steps),
        f"reward       {outcomes.reward[played].mean():.3g} per step",
        *terms,
        *["metrics      their means per step"] * bool(means),
        *means.values(),
    ]
    if not np.ptp(outcomes.reward[played]):
        lines.append("Random actions never changed the reward, so it may be hard to learn from.")
    if unconverged := np.sum(played & outcomes.unconverged):
        lines.append(f"The constraint solver did not converge in {unconverged} steps.")
    if simulation := env.simulation:
        lines += [reason for reason in lacking(simulation.engine.model) if reason not in remark]
    return "\n".join(lines)


def _play(env: Environment, steps: int) -> tuple[Observation, EpisodeStats, TimeStep]:
    """Return the first observations and every outcome, with the NaNs that training removes."""
    low, high = jnp.array([env.spaces.action_low]), jnp.array([env.spaces.action_high])

    def act(key: PRNGKeyArray, episodes: EnvState) -> Any:
        key, own = jax.random.split(key)
        return jax.random.uniform(own, (EPISODES, low.size), minval=low, maxval=high), key, {}

    keys = episode_keys(0, EPISODES)
    first = jax.vmap(lambda key: env.reset(jax.random.split(key)[1])[1])(keys)
    episodes = begin_all(env, keys)
    return first, *play(
        env, act, jax.random.PRNGKey(1), episodes, steps, lambda x: x.transition.raw
    )


def _blow_up_remedy(env: Environment) -> str:
    remedy = "Lower the model's timestep or its gears, or give its joints armature and damping."
    if issubclass(task := env.definition, Task) and task._defines("diverged"):
        own = f"A state counts as a blow-up if {task.__name__}.diverged returns True."
        return f"{own} {remedy}" if env.simulation else own
    return remedy


def _faults(env: Environment, engine: str, first: Any, outcomes: Any, played: Any) -> Iterator[str]:
    def when(wrong: Any) -> str:
        return f"in {wrong.any(axis=1).sum()} episodes, first at step {wrong.any(0).argmax() + 1}"

    blamed = {method: played & x for method, x in outcomes.faults.items()}
    blown_up = played & outcomes.diverged & ~np.any([np.zeros_like(played), *blamed.values()], 0)
    sound = played & ~blown_up
    for method, wrong in blamed.items():
        if wrong.any():
            yield f"{accusation({method: 1})}, {when(wrong)}."
    values = {"the reward": outcomes.reward} | {f"'{k}'": x for k, x in outcomes.metrics.items()}
    for group in sorted(first.keys() - {POSITION}):
        name = f"the observation '{group}'"
        values[name] = np.abs(outcomes.obs[group]).max(axis=-1)
        if not np.isfinite(first[group]).all():
            yield f"At the start of an episode, {name} is NaN or infinite."
    for name, x in values.items():
        if (wrong := sound & ~np.isfinite(x)).any():
            yield f"After a step, {name} is NaN or infinite, {when(wrong)}."
        elif (wrong := sound & (np.abs(x) > LARGEST)).any():
            yield f"After a step, {name} is too large, {when(wrong)}."
    if (wrong := blown_up & ~outcomes.overflowed).any():
        yield f"The simulation blows up {when(wrong)}. {_blow_up_remedy(env)}"
    if (wrong := played & outcomes.overflowed).any():
        yield f"The engine drops contacts {when(wrong)}. {room_remedy(engine)}"
    for end in ("terminated", "truncated") if played.shape[1] > 1 else ():
        if (getattr(outcomes, end) & ~outcomes.diverged)[:, 0].all():
            yield f"Every episode is {end} at its first step."
