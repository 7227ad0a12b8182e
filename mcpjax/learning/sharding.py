"""A trainer on several devices: each has some of the environments, and all have the learners."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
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
        update = on_each_device(self._update_part, self._mesh, (*specs, PartitionSpec()), specs)
        return update(state, updates_left, arrays)

    def _update_part(
        self, state: TrainingState, left: Array, arrays: Any
    ) -> tuple[TrainingState, Metrics]:
        state, metrics = self._part.update(state, left, arrays)
        return state, over_devices(after(state.params, metrics, DEVICES), DEVICES)


def on_each_device(
    function: Callable[..., Any], mesh: Mesh, in_specs: Any, out_specs: Any
) -> Callable[..., Any]:
    """Return `jax.shard_map` of the function, without any empty input, which crashes JAX 0.11.

    Most states have some, such as the activations of a model that has none.
    """

    def spread(*arguments: Any) -> Any:
        shapes = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype), arguments)
        # Without jit, the function's constants would be inputs too, and some of those are empty.
        part = jax.jit(lambda *padded: function(*jax.tree.map(_emptied, padded, shapes)))
        # With check_vma, the mean of the devices' gradients would come out as their sum.
        return jax.shard_map(
            part, mesh=mesh, in_specs=in_specs, out_specs=out_specs, check_vma=False
        )(*jax.tree.map(_padded, arguments))

    return spread


def partition(state: TrainingState, *leading: None) -> Any:
    """How each array of the state is split among the devices, after any `leading` axes."""

    def spec(path: tuple[Any, ...], _: Array) -> PartitionSpec:
        split = any(getattr(key, "name", "") in _PER_ENVIRONMENT for key in path)
        return PartitionSpec(*leading, DEVICES) if split else PartitionSpec()

    return jax.tree.map_with_path(spec, state)


def _padded(x: Array) -> Array:
    return x if x.size else jnp.zeros([size or 1 for size in x.shape], x.dtype)


def _emptied(padded: Array, like: jax.ShapeDtypeStruct) -> Array:
    """Undo `_padded` for the axes that are empty in `like`. The other axes keep their sizes."""
    shape = [own if size else 0 for own, size in zip(padded.shape, like.shape, strict=True)]
    return padded if like.size else jnp.zeros(shape, padded.dtype)
