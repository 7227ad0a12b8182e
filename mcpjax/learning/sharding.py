"""A trainer on several devices: each has some of the environments, and all have the learners."""

from typing import Any

import jax
from jax.sharding import Mesh, PartitionSpec
from jaxtyping import Array, Float

from mcpjax.learning.ordering import after
from mcpjax.learning.rollout import Metrics, over_devices
from mcpjax.learning.trainer import Course, Trainer, TrainingState

DEVICES = "devices"
"""The name of the mesh's one axis."""
_PER_ENVIRONMENT = {"envs", "running_return"}
"""The fields of training states that have a row for each environment."""


class Sharded(Trainer):
    """The state is the same pytree as on one device, so a run can resume on any number."""

    def __init__(self, course: Course, mesh: Mesh) -> None:
        super().__init__(course)
        self._part, self._mesh = Trainer(course, DEVICES), mesh

    def update(
        self, state: TrainingState, updates_left: Float[Array, ""], arrays: Any
    ) -> tuple[TrainingState, Metrics]:
        specs = partition(state), PartitionSpec()
        # With check_vma, the mean of the devices' gradients would come out as their sum.
        spread = jax.shard_map(
            self._update_part,
            mesh=self._mesh,
            in_specs=(*specs, PartitionSpec()),
            out_specs=specs,
            check_vma=False,
        )
        return spread(state, updates_left, arrays)

    def _update_part(
        self, state: TrainingState, left: Array, arrays: Any
    ) -> tuple[TrainingState, Metrics]:
        state, metrics = self._part.update(state, left, arrays)
        return state, over_devices(after(state.params, metrics, DEVICES), DEVICES)


def partition(state: TrainingState, *leading: None) -> Any:
    """How each array of the state is split among the devices, after any `leading` axes."""

    def spec(path: tuple[Any, ...], _: Array) -> PartitionSpec:
        split = any(getattr(key, "name", "") in _PER_ENVIRONMENT for key in path)
        return PartitionSpec(*leading, DEVICES) if split else PartitionSpec()

    return jax.tree.map_with_path(spec, state)
