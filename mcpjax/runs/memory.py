"""Whether a run fits its device's memory, and which setting to lower if it does not."""

import contextlib
import math
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

import jax
from jax.sharding import Mesh

from mcpjax.agents.agent import Agent
from mcpjax.errors import UsageError
from mcpjax.methods.scheme import Need, Scheme


def check_memory(scheme: Scheme, agent: Agent, runs: int = 1, mesh: Mesh | None = None) -> None:
    """Compare the least that an update needs with all that the devices have, for so many `runs`."""
    named: dict[str, Need] = {}
    for method in scheme.methods:
        method.memory(agent, named)
    # The cores of one host share its memory.
    owners = {x.process_index if x.platform == "cpu" else x for x in mesh.devices} if mesh else {0}
    needs, available = named.values(), _memory() * len(owners)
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
        remedy = "Lower those settings"
    raise UsageError(
        f"{what} needs at least {each * runs / 1e9:,.1f} GB of memory, but only "
        f"{available / 1e9:,.1f} GB are available. {remedy}."
    )


@contextlib.contextmanager
def explaining_exhaustion(scheme: Scheme, seeds: int) -> Iterator[None]:
    """For what `check_memory` cannot foresee, such as the engine's own buffers."""
    try:
        yield
    except (jax.errors.JaxRuntimeError, MemoryError) as error:
        if not is_exhaustion(error):
            raise
        config, name, sizes = scheme.config, scheme.config.learner, scheme.batch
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
