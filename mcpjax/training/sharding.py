"""A trainer on several devices: each has some of the environments, and all have the learners."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
from jax.sharding import Mesh, PartitionSpec
from jaxtyping import Array, Float

from mcpjax.agents.rollout import Metrics, over_devices
from mcpjax.config.schema import Config
from mcpjax.training.method import Method, TrainingState

DEVICES = "devices"
"""The name of the mesh's one axis."""
_PER_ENVIRONMENT = {"envs", "running_return"}
"""The fields of training states that have a row for each environment."""


class Sharded:
    """The state is the same pytree as on one device, so a run can resume on any number."""

    def __init__(self, build: Callable[[Config, str | None], Method], config: Config, mesh: Mesh):
        whole, self._part = build(config, None), build(share_of(config, mesh.size), DEVICES)
        self.agent, self.steps_per_update = whole.agent, whole.steps_per_update
        self.init, self.params, self._mesh = whole.init, whole.params, mesh

    def update(
        self, state: TrainingState, updates_left: Float[Array, ""]
    ) -> tuple[TrainingState, Metrics]:
        specs = partition(state), PartitionSpec()
        # With check_vma, the mean of the devices' gradients would come out as their sum.
        return jax.shard_map(
            self._update_part, mesh=self._mesh, in_specs=specs, out_specs=specs, check_vma=False
        )(state, updates_left)

    def _update_part(self, state: TrainingState, left: Array) -> tuple[TrainingState, Metrics]:
        key, own = jax.random.split(state.key)
        own = jax.random.fold_in(own, jax.lax.axis_index(DEVICES))
        state, metrics = self._part.update(state._replace(key=own), left)
        return state._replace(key=key), over_devices(metrics, DEVICES)


def share_of(config: Config, devices: int) -> Config:
    """The config as each of that many devices sees it."""
    ppo = dataclasses.replace(config.ppo, envs=config.ppo.envs // devices)
    return dataclasses.replace(config, ppo=ppo)


def partition(state: TrainingState, *leading: None) -> Any:
    """How each array of the state is split among the devices, after any `leading` axes."""

    def spec(path: tuple[Any, ...], _: Array) -> PartitionSpec:
        split = any(getattr(key, "name", "") in _PER_ENVIRONMENT for key in path)
        return PartitionSpec(*leading, DEVICES) if split else PartitionSpec()

    return jax.tree.map_with_path(spec, state)
