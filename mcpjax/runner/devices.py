"""The devices that a run trains on, and whether its batch fits their memory."""

import contextlib
import math
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

import jax
from jax.sharding import Mesh

from mcpjax.agents.agent import Agent
from mcpjax.config.schema import Config
from mcpjax.errors import UsageError
from mcpjax.training.sharding import DEVICES, share_of


def choose_mesh(config: Config, say: Callable[[str], None]) -> Mesh | None:
    """The most devices that `devices` allows and that the batch divides among. None for one."""
    present = jax.devices()
    allowed = min(config.devices or len(present), len(present))
    count = next(n for n in range(allowed, 0, -1) if n == 1 or _divides(config, n))
    reason = "ppo.envs and each minibatch must divide evenly among them"
    if count == allowed:
        reason = f"devices is {config.devices}"
    elif config.learner_name == "sac":
        reason = "SAC keeps its replay buffer on one"
    if jax.process_count() > 1 and count < len(present):
        raise UsageError(f"Several processes need all {len(present)} devices, but {reason}.")
    if count < allowed:
        say(f"Using {count} of {allowed} devices: {reason}.")
    return Mesh(present[:count], DEVICES) if count > 1 else None


def _divides(config: Config, devices: int) -> bool:
    if config.evolves:
        return True
    if config.learner_name == "sac" or config.ppo.envs % devices:
        return False
    try:
        share_of(config, devices).check()
    except UsageError:
        return False
    return True


def check_memory(config: Config, agent: Agent, runs: float = 1) -> None:
    """Compare the least that an update needs with all that a device has for each of its `runs`."""
    available = _memory() / runs
    if config.learner_name == "sac":
        return _check_buffer(config, agent, available)
    ppo, spaces = config.ppo, agent.top.inputs
    # A rollout holds observations three times: raw, next and standardised.
    per_step = 3 * spaces.obs_size + spaces.action_size + 16 + 2 * max(config.policy.value_hidden)
    units = sum(math.prod(shape) for name, shape in agent.shapes.items() if name.endswith("bias"))
    needed = 4 * ppo.batch_size * (per_step + 2 * units / ppo.minibatches)
    if config.evolves and (each := needed * config.task.goal_count) < available:
        if (total := each * config.evolution.population) > available:
            raise UsageError(
                f"evolution.population ({config.evolution.population}) needs at least "
                f"{total / 1e9:,.1f} GB of memory, and there are {available / 1e9:,.1f}. "
                f"Lower it to {2 * max(int(available / each / 4), 1)} or fewer."
            )
    elif needed > available:
        envs = 2 ** int(math.log2(max(ppo.envs * available / needed / 2, 1)))
        raise UsageError(
            f"ppo.envs x ppo.rollout_steps ({ppo.envs} x {ppo.rollout_steps}) needs at least "
            f"{needed / 1e9:,.1f} GB of memory, and there are {available / 1e9:,.1f}. "
            f"Lower ppo.envs to {envs} or fewer, or lower ppo.rollout_steps."
        )


@contextlib.contextmanager
def explaining_exhaustion(config: Config, seeds: int) -> Iterator[None]:
    """For what `check_memory` cannot foresee, such as the engine's own buffers."""
    try:
        yield
    except jax.errors.JaxRuntimeError as error:
        if not is_exhaustion(error):
            raise
        name, sizes = config.learner_name, config.sizes
        remedy = "a smaller sac.buffer_size" if name == "sac" else "more ppo.minibatches"
        remedy = "fewer seeds" if seeds > 1 else remedy
        raise UsageError(
            f"The device ran out of memory with {name}.envs x {name}.rollout_steps of {sizes.envs} "
            f"x {sizes.rollout_steps}. Try {name}.envs {max(sizes.envs // 2, 1)}, or {remedy}."
        ) from error


def is_exhaustion(error: jax.errors.JaxRuntimeError) -> bool:
    """Warp's own failure to allocate arrives with the code UNKNOWN."""
    return bool(re.search("RESOURCE_EXHAUSTED|out of memory|Failed to allocate", str(error)))


def _check_buffer(config: Config, agent: Agent, available: float) -> None:
    size, each = (
        config.sac.buffer_size,
        4 * (2 * agent.top.inputs.obs_size + agent.spaces.action_size),
    )
    if size * each > available:
        raise UsageError(
            f"sac.buffer_size ({size}) needs at least {size * each / 1e9:,.1f} GB of memory, and "
            f"there are {available / 1e9:,.1f}. Lower it to {int(available / each / 4)} or fewer."
        )


def _memory() -> float:
    """In bytes: the accelerator's, or the least of the machine's and the container's."""
    if limit := (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit"):
        return float(limit)
    limits = [math.inf]
    with contextlib.suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    with contextlib.suppress(ValueError, OSError):
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return min(limits)
