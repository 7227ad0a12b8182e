"""Several processes, joined by `jax.distributed`.

The first leads: it alone reads and writes the run folder. The others wait for its orders.
"""

import contextlib
import enum
import signal
import sys
from collections.abc import Iterator

import numpy as np

from mcpjax.errors import TrainingError, UsageError

HEARTBEAT_SECONDS = 30
"""JAX ends every process when one has been silent for this long."""


class Order(enum.IntEnum):
    START = 1
    UPDATE = 2
    FETCH = 3
    FINISH = 4
    GIVE_UP = 5


class LostProcessError(TrainingError):
    def __init__(self) -> None:
        super().__init__(
            "Another process of this run has stopped, or cannot be reached. The last checkpoint is "
            "kept, and the same commands resume from it."
        )


def join(coordinator: str, processes: int | None, process: int | None) -> None:
    """With the coordinator `auto`, JAX asks the cluster: Slurm, Open MPI, Kubernetes or a TPU's."""
    import jax

    host, _, port = coordinator.rpartition(":")
    if coordinator != "auto" and not (host and port.isdecimal() and 0 < int(port) < 2**16):
        raise UsageError(f"--coordinator must be HOST:PORT or auto, not '{coordinator}'.")
    # That service would take SIGTERM, which here saves the run.
    jax.config.update("jax_enable_preemption_service", False)
    try:
        jax.distributed.initialize(
            None if coordinator == "auto" else coordinator,
            processes,
            process,
            heartbeat_timeout_seconds=HEARTBEAT_SECONDS,
            coordinator_bind_address=coordinator if host in ("localhost", "127.0.0.1") else None,
        )
    except (ValueError, RuntimeError) as error:
        raise UsageError(
            f"Cannot join the other processes: {str(error).rstrip('.')}. Give each the same "
            "--coordinator HOST:PORT and --processes N, and its own --process index, from 0."
        ) from None


def joined() -> bool:
    """Answers without loading JAX."""
    jax = sys.modules.get("jax")
    return bool(jax and jax.distributed.is_initialized() and jax.process_count() > 1)


def compile_alike() -> None:
    """Keep call stacks, which differ between the first process and the rest, out of programs.

    With JAX 0.12 on a CPU, a sum over processes never ends if their programs differ even in that.
    """
    if joined():
        sys.modules["jax"].config.update("jax_traceback_in_locations_limit", 0)


def follows() -> bool:
    return joined() and sys.modules["jax"].process_index() > 0


@contextlib.contextmanager
def leading() -> Iterator[None]:
    """Release the others when the block ends."""
    try:
        yield
    except LostProcessError:
        raise
    except BaseException:
        tell(Order.GIVE_UP)
        raise
    tell(Order.FINISH)


def tell(order: Order, number: int = 0) -> None:
    """A signal that another process has held back is raised here, where the run can be saved."""
    if joined() and (held := _exchange(order, number, 0)[:, 2].max()) and order == Order.UPDATE:
        signal.raise_signal(held)


def listen(held_signal: int) -> tuple[Order, int]:
    order, number, _ = _exchange(0, 0, held_signal)[0]
    return Order(order), int(number)


def broadcast(content: bytes) -> bytes:
    """The first process's. Every process must give as many bytes."""
    from jax.experimental import multihost_utils

    with noticing_loss():
        shared = multihost_utils.broadcast_one_to_all(np.frombuffer(content, np.uint8))
    return bytes(shared.astype(np.uint8))


@contextlib.contextmanager
def noticing_loss() -> Iterator[None]:
    """For a block that needs every process."""
    try:
        yield
    except (RuntimeError, ValueError) as error:
        if joined() and any(word in str(error) for word in ("Gloo", "NCCL", "UNAVAILABLE")):
            raise LostProcessError from error
        raise


def _exchange(*numbers: int) -> np.ndarray:
    from jax.experimental import multihost_utils

    with noticing_loss():
        return np.asarray(multihost_utils.process_allgather(np.array(numbers, np.int32)))
