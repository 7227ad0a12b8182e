"""Whether a run fits its device's memory, and which setting to lower if it does not."""

import contextlib
import itertools
import math
import os
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import jax

from mcpjax.agents.agent import Agent
from mcpjax.config.schema import Config
from mcpjax.errors import UsageError

_COPIES_OF_WEIGHTS = 8
"""Themselves, a gradient and Adam's two moments, as named arrays and as one vector."""


class _Need(NamedTuple):
    what: str
    numbers: float
    """Of four bytes each."""
    setting: str = ""
    value: int = 0
    """The need goes in proportion to it, if it is given."""


def check_memory(config: Config, agent: Agent, runs: float = 1) -> None:
    """Compare the least that an update needs with all that a device has, for so many `runs`."""
    needs, available = list(_needs(config, agent)), _memory()
    each = 4 * sum(need.numbers for need in needs)
    if each * runs <= available:
        return
    largest, spare = max(needs, key=lambda need: need.numbers), available / (each * runs)
    what, remedy = largest.what, f"Lower {largest.setting}"
    if each < available:
        what, remedy = "That many seeds", f"Give --seeds {int(available / each)} or fewer"
    elif largest.value * spare >= 2:
        remedy += f" to {2 ** int(math.log2(largest.value * spare / 2))} or fewer"
    elif largest.value:
        remedy = "Lower those"
    raise UsageError(
        f"{what} needs at least {each * runs / 1e9:,.1f} GB of memory, and there are "
        f"{available / 1e9:,.1f}. {remedy}."
    )


@contextlib.contextmanager
def explaining_exhaustion(config: Config, seeds: int) -> Iterator[None]:
    """For what `check_memory` cannot foresee, such as the engine's own buffers."""
    try:
        yield
    except (jax.errors.JaxRuntimeError, MemoryError) as error:
        if not is_exhaustion(error):
            raise
        name, sizes = config.learner_name, config.sizes
        remedy = "a smaller sac.buffer_size" if name == "sac" else "more ppo.minibatches"
        remedy = "fewer seeds" if seeds > 1 else remedy
        raise UsageError(
            f"The device ran out of memory with {name}.envs x {name}.rollout_steps of {sizes.envs} "
            f"x {sizes.rollout_steps}, and policy.hidden of {list(config.policy.hidden)}. "
            f"Try {name}.envs {max(sizes.envs // 2, 1)}, or {remedy}."
        ) from error


def is_exhaustion(error: Exception) -> bool:
    """Warp's own failure to allocate arrives with the code UNKNOWN."""
    words = "RESOURCE_EXHAUSTED|[Oo]ut of memory|Failed to allocate"
    return isinstance(error, MemoryError) or bool(re.search(words, str(error)))


def _needs(config: Config, agent: Agent) -> Iterator[_Need]:
    policy, spaces, is_sac = config.policy, agent.top.inputs, config.learner_name == "sac"
    sizes = {name: math.prod(shape) for name, shape in agent.shapes.items()}
    keys = "policy.hidden" + (", policy.primitives or policy.head_size" * (policy.kind == "mcp"))
    keys += " or normalize.frames" * (agent.frames > 1)
    members = config.evolution.population * config.task.goal_count if config.evolves else 1
    copies = _COPIES_OF_WEIGHTS * members
    population = " or evolution.population" * config.evolves
    yield _Need("The policy's network", copies * sum(sizes.values()), keys + population)
    critics = (1 + is_sac) * _weights(spaces.obs_size, policy.value_hidden)
    yield _Need("The value network", copies * critics, "policy.value_hidden" + population)
    if config.discovers:
        weights = _weights(spaces.obs_size, (*config.discovery.hidden, config.discovery.skills))
        yield _Need("The skills' critic", copies * weights, "discovery.hidden")
    units = sum(size for name, size in sizes.items() if name.endswith("bias"))
    if config.eval.every:
        episodes, steps = config.eval_episodes, config.task.episode_steps
        traced = steps * 4 if config.discovers else 0
        what = f"Scoring eval.episodes ({episodes}) of task.episode_steps ({steps})"
        yield _Need(what, episodes * (traced + units), "eval.episodes", episodes)
    # A rollout holds observations three times: raw, next and standardised.
    per_step = 3 * spaces.obs_size + spaces.action_size + 16
    name, envs, steps = config.learner_name, config.sizes.envs, config.sizes.rollout_steps
    rollout = f"{name}.envs x {name}.rollout_steps ({envs} x {steps})"
    if is_sac:
        sac, row = config.sac, 2 * spaces.obs_size + agent.spaces.action_size
        yield _Need(rollout, envs * steps * per_step, "sac.envs", envs)
        size, draws = sac.buffer_size, sac.gradient_steps
        yield _Need(f"sac.buffer_size ({size})", size * row, "sac.buffer_size", size)
        what = f"sac.gradient_steps x sac.replay_batch ({draws} x {sac.replay_batch})"
        yield _Need(what, sac.replay_batch * (draws * row + 2 * units), "sac.gradient_steps", draws)
        return
    ppo = config.ppo
    per_step += 2 * max(policy.value_hidden)
    batch = ppo.batch_size * (per_step + 2 * units / ppo.minibatches)
    if config.evolves and 4 * batch * config.task.goal_count < _memory():
        count = config.evolution.population
        yield _Need(
            f"evolution.population ({count})", batch * members, "evolution.population", count
        )
    else:
        yield _Need(rollout, batch * members, "ppo.envs", envs)
    shuffled = 2 * ppo.epochs * ppo.batch_size * (ppo.minibatches > 1)
    yield _Need(f"ppo.epochs ({ppo.epochs})", shuffled, "ppo.epochs", ppo.epochs)


def _weights(inputs: int, widths: Sequence[int]) -> int:
    return sum(rows * columns for rows, columns in itertools.pairwise((inputs, *widths)))


def _memory() -> float:
    """In bytes: the accelerator's, or the least of the machine's, the container's and ulimit's."""
    if limit := (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit"):
        return float(limit)
    limits = [math.inf]
    with contextlib.suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    with contextlib.suppress(ValueError, OSError):
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    if sys.platform == "linux":
        import resource

        if (allowed := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
            pages = int(Path("/proc/self/statm").read_text().split()[0])
            limits.append(allowed - pages * resource.getpagesize())
    return min(limits)
