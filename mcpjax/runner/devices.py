"""The devices that a run trains on."""

from collections.abc import Callable

import jax
from jax.sharding import Mesh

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
