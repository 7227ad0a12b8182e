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

from mcpjax import hardware
from mcpjax.agents.dense import fused_layers, network_precision
from mcpjax.errors import UsageError
from mcpjax.lanes import lowering
from mcpjax.lanes.cpu import compiling_afterwards
from mcpjax.learning.rollout import Metrics
from mcpjax.learning.sharding import DEVICES, partition
from mcpjax.learning.trainer import TrainingState, Updater
from mcpjax.methods.scheme import Scheme
from mcpjax.physics.choice import compiler_options
from mcpjax.runs import distributed
from mcpjax.waits import waiting

Result = TypeVar("Result")
STEPS_PER_CORE = 1024
"""With a smaller share of an update, a core would spend more time waiting than it saves."""
_PATIENT = dict.fromkeys(
    (f"xla_cpu_collective_call_{x}_seconds" for x in ("warn_stuck", "terminate_timeout")), 10**7
)
"""XLA would end the process if one core waited 40 s for another, as it may after a suspension."""


class UpdateReport(NamedTuple):
    metrics: Metrics
    finite: Bool[Array, ""]
    """Whether all of the policy's arrays are."""


class Compilation(NamedTuple):
    compiled: Future[Any]
    shardings: Any
    """Of the states, if there is a mesh."""


@waiting("Tracing the update")
def compile_update(
    updater: Updater,
    like: TrainingState,
    arrays: Any,
    runs: int,
    mesh: Mesh | None,
    engine: str,
    precision: str,
) -> Compilation:
    """Begin to compile, for so many states with the shapes and types of `like`."""
    shapes = jax.tree.map(lambda x: jax.ShapeDtypeStruct((runs, *x.shape), x.dtype), like)
    shardings, options = None, compiler_options(engine)
    placement: dict[str, Any] = {}
    if mesh is not None:
        on_mesh = functools.partial(NamedSharding, mesh)
        shardings = jax.tree.map(on_mesh, partition(shapes, None))
        shapes = jax.tree.map(lambda x, s: x.update(sharding=s), shapes, shardings)
        placement["out_shardings"] = shardings, on_mesh(PartitionSpec())
        arrays = _everywhere(arrays, mesh)
        options |= _PATIENT if mesh.devices[0].platform == "cpu" else {}
    with compiling_afterwards():
        lowered = lowering.lower(trace_update(updater, shapes, arrays, precision, **placement))
    return Compilation(in_background(lowered.compile, options), shardings)


class CompiledUpdate:
    def __init__(self, compilation: Compilation, arrays: Any, runs: int, mesh: Mesh | None) -> None:
        self._runs, (self._compiling, self._shardings) = runs, compilation
        self._arrays = jax.device_put(arrays) if mesh is None else _everywhere(arrays, mesh)

    def try_out(self, states: TrainingState) -> None:
        """Make an update and discard it, to meet now whatever the device has against it."""
        self.start(states)
        jax.block_until_ready(self._compiled(self._states, np.float32(1), self._arrays))

    @waiting("Compiling the update")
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


def choose_mesh(scheme: Scheme, engine: str, say: Callable[[str], None]) -> Mesh | None:
    """Return the most allowed devices that the batch divides among, or None for one device.

    If JAX has only its one CPU device, each core counts as a device.
    """

    def obstacle(count: int) -> str:
        return next(filter(None, (method.divides_among(count) for method in scheme.methods)), "")

    def most(allowed: int) -> int:
        return next((count for count in range(allowed, 1, -1) if not obstacle(count)), 1)

    present, asked = jax.devices(), scheme.config.devices
    if len(present) == 1 and present[0].platform == "cpu":
        cores = hardware.usable_cores()
        # MuJoCo C and Warp spread each step over the cores themselves.
        useful = 1 if engine in ("native", "warp") else scheme.steps_per_update // STEPS_PER_CORE
        count = most(min(asked or useful, cores))
        return Mesh(hardware.core_devices(cores)[:count], DEVICES) if count > 1 else None
    count = most(allowed := min(asked or len(present), len(present)))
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


def _everywhere(arrays: Any, mesh: Mesh) -> Any:
    whole = NamedSharding(mesh, PartitionSpec())
    return jax.tree.map(lambda x: _place(np.asarray(x), whole), arrays)


def _place(whole: np.ndarray, sharding: NamedSharding) -> Array:
    return jax.make_array_from_callback(whole.shape, sharding, lambda part: whole[part].copy())


def _row(tree: Any, index: int) -> Any:
    return jax.tree.map(operator.itemgetter(index), tree)
