"""An update, compiled once for a group of runs, and their states on the devices."""

import functools
import operator
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array, Bool

from mcpjax.agents.dense import fused_layers, network_precision
from mcpjax.errors import UsageError
from mcpjax.lanes import lowering
from mcpjax.learning.rollout import Metrics
from mcpjax.learning.sharding import DEVICES, partition
from mcpjax.learning.trainer import TrainingState, Updater
from mcpjax.methods.scheme import Scheme
from mcpjax.physics.choice import compiler_options
from mcpjax.runs import distributed

Result = TypeVar("Result")


class UpdateReport(NamedTuple):
    metrics: Metrics
    finite: Bool[Array, ""]
    """Whether all of the policy's arrays are."""


class CompiledUpdate:
    def __init__(
        self,
        updater: Updater,
        like: TrainingState,
        arrays: Any,
        runs: int,
        mesh: Mesh | None,
        engine: str,
        precision: str,
    ) -> None:
        """Begin to compile, for so many states with the shapes and types of `like`."""
        self._runs, self._shardings = runs, None
        shapes = jax.tree.map(lambda x: jax.ShapeDtypeStruct((runs, *x.shape), x.dtype), like)
        options: dict[str, Any] = {}
        if mesh is not None:
            on_mesh = functools.partial(NamedSharding, mesh)
            self._shardings = jax.tree.map(on_mesh, partition(shapes, None))
            shapes = jax.tree.map(lambda x, s: x.update(sharding=s), shapes, self._shardings)
            options["out_shardings"] = self._shardings, on_mesh(PartitionSpec())
            arrays = jax.tree.map(lambda x: _place(np.asarray(x), on_mesh(PartitionSpec())), arrays)
        self._arrays = arrays
        lowered = lowering.lower(trace_update(updater, shapes, arrays, precision, **options))
        self._compiling = in_background(lowered.compile, compiler_options(engine))

    def try_out(self, states: TrainingState) -> None:
        """Make an update and discard it, to meet now whatever the device has against it."""
        self.start(states)
        jax.block_until_ready(self._compiled(self._states, np.float32(1), self._arrays))

    def start(self, states: TrainingState) -> None:
        """`states` is on the host, and each of its arrays has a row for each run."""
        self._compiled = self._compiling.result()
        self._fetched: TrainingState | None = states
        if self._shardings is None:
            self._states = jax.device_put(jax.tree.map(np.array, states), may_alias=False)
        else:
            self._states = jax.tree.map(_place, states, self._shardings)

    def update(self, updates_left: int) -> list[UpdateReport]:
        self._fetched = None
        _order(distributed.Order.UPDATE, updates_left)
        with distributed.noticing_loss():
            self._states, reports = self._compiled(
                self._states, np.float32(updates_left), self._arrays
            )
            reports = jax.device_get(reports)
        return [_row(reports, run) for run in range(self._runs)]

    def state(self, run: int) -> TrainingState:
        """On the host. The first call after an update fetches every run's."""
        if self._fetched is None:
            _order(distributed.Order.FETCH)
            gather = functools.partial(multihost_utils.process_allgather, tiled=True)
            with distributed.noticing_loss():
                self._fetched = (gather if distributed.joined() else jax.device_get)(self._states)
        return _row(self._fetched, run)


def choose_mesh(scheme: Scheme, say: Callable[[str], None]) -> Mesh | None:
    """Return the most allowed devices that the batch divides among, or None for one device."""

    def obstacle(count: int) -> str:
        return next(filter(None, (method.divides_among(count) for method in scheme.methods)), "")

    present, asked = jax.devices(), scheme.config.devices
    allowed = min(asked or len(present), len(present))
    count = next(n for n in range(allowed, 0, -1) if n == 1 or not obstacle(n))
    reason = f"devices is {asked}" if count == allowed else obstacle(allowed)
    if jax.process_count() > 1 and count < len(present):
        raise UsageError(f"Several processes need all {len(present)} devices, but {reason}.")
    if count < allowed:
        say(f"Using {count} of {allowed} devices: {reason}.")
    return Mesh(present[:count], DEVICES) if count > 1 else None


def trace_update(
    updater: Updater, states: TrainingState, arrays: Any, precision: str, **options: Any
) -> jax.stages.Traced:
    """Of states with a row for each run, which it uses up. Their shapes are enough."""

    def update(
        state: TrainingState, updates_left: Array, arrays: Any
    ) -> tuple[TrainingState, UpdateReport]:
        state, metrics = updater.update(state, updates_left, arrays)
        weights = [x.ravel() for x in updater.params(state).values()]
        return state, UpdateReport(metrics, jnp.isfinite(jnp.concatenate(weights)).all())

    def update_all(
        states: TrainingState, updates_left: Array, arrays: Any
    ) -> tuple[TrainingState, UpdateReport]:
        if len(jax.tree.leaves(states)[0]) > 1:
            return jax.vmap(update, in_axes=(0, None, None))(states, updates_left, arrays)
        # Under vmap, both branches of every condition are computed.
        return jax.tree.map(lambda x: x[None], update(_row(states, 0), updates_left, arrays))

    with network_precision(precision), fused_layers():
        return jax.jit(update_all, donate_argnums=0, **options).trace(states, np.float32(0), arrays)


def in_background(work: Callable[..., Result], *arguments: Any) -> Future[Result]:
    """For XLA's compiler, which lets go of the GIL: Python can trace or import meanwhile."""
    worker = ThreadPoolExecutor(1)
    future = worker.submit(work, *arguments)
    worker.shutdown(wait=False)
    return future


def _order(order: distributed.Order, number: int = 0) -> None:
    if not distributed.follows():
        distributed.tell(order, number)


def _place(whole: np.ndarray, sharding: NamedSharding) -> Array:
    return jax.make_array_from_callback(whole.shape, sharding, lambda part: whole[part].copy())


def _row(tree: Any, index: int) -> Any:
    return jax.tree.map(operator.itemgetter(index), tree)
