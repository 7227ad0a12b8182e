"""The frames that a task reads, as one operation of JAX.

On a CPU, one generated kernel computes all of them. In plain JAX, a humanoid's frames are
thousands of operations, which take most of the time that XLA needs to compile an update.
"""

import copy
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jaxtyping import Array

from mcpjax.lanes import selftest
from mcpjax.lanes.kernel import Kernel
from mcpjax.physics.kinematics import Motion, follow_chains

_SIZES = (3, 4, 3, 3)
"""Of the fields of a `Motion`."""
_Wanted = tuple[tuple[str, int], ...]
_KERNELS: dict[tuple[bytes, _Wanted], Kernel] = {}
_PLAIN: dict[bytes, Callable[..., Motion]] = {}
"""For the latest model only. JAX keeps the traces of a function for as long as that lives."""


class Frames:
    def __init__(self, model: mujoco.MjModel, digest: bytes) -> None:
        self._model, self._digest, self._is_plain = model, digest, False
        self._wanted: set[tuple[str, int]] = set()
        if self._digest not in _PLAIN:
            _PLAIN.clear()
            plain = functools.partial(_in_jax, model)
            _PLAIN[self._digest] = jax.jit(plain, static_argnums=(0, 1), inline=True)
        self._plain = _PLAIN[self._digest]

    def plain(self) -> "Frames":
        """Return a copy whose traces hold every operation, which is what fingerprints hash."""
        frames = copy.copy(self)
        frames._is_plain = True
        return frames

    def motions(self, kind: str, ids: tuple[int, ...], *state: Array) -> Motion:
        """Return a row for each body or site. `state` is qpos, qvel, mocap_pos and mocap_quat."""
        if self._is_plain:
            return self._plain(kind, ids, *state)
        self._wanted.update((kind, index) for index in ids)
        arrays = (jnp.asarray(x, jnp.float32) for x in state)
        return Motion(*_frames_p.bind(*arrays, frames=self, kind=kind, ids=ids))

    def _generated(self, kind: str, ids: tuple[int, ...], *state: Array) -> Motion:
        """Every request calls the same kernel, so XLA merges all those about one state."""
        key = self._digest, (wanted := tuple(sorted(self._wanted)))
        if key not in _KERNELS:
            function = functools.partial(_in_lanes, self._model, wanted)
            _KERNELS[key] = Kernel(function, *(np.empty(x.shape) for x in state), threaded=False)
        rows = _KERNELS[key](*state)
        chosen = jnp.stack([rows[wanted.index((kind, index))] for index in ids])
        return Motion(*jax.lax.split(chosen, _SIZES, axis=1))


def _in_jax(model: mujoco.MjModel, kind: str, ids: tuple[int, ...], *state: Array) -> Motion:
    def mocap(index: int) -> Any:
        return jnp.unstack(state[2][index]), jnp.unstack(state[3][index])

    motion = follow_chains(model, jnp.unstack(state[0]), jnp.unstack(state[1]), mocap)
    found = (motion(kind, index) for index in ids)
    return Motion(*(jnp.array(rows, jnp.float32) for rows in zip(*found, strict=True)))


def _in_lanes(model: mujoco.MjModel, wanted: _Wanted, *state: Any) -> Any:
    motion = follow_chains(
        model, state[0], state[1], lambda index: (state[2][index], state[3][index])
    )
    return np.array([[x for part in motion(*frame) for x in part] for frame in wanted], object)


def _computed(*state: Array, frames: Frames, kind: str, ids: Any, generated: bool = False) -> Any:
    """The arrays have the same leading axes, if they have any."""
    uses_kernel = generated and not selftest.obstacle()
    compute = functools.partial(frames._generated if uses_kernel else frames._plain, kind, ids)
    for _ in state[0].shape[:-1]:
        compute = jax.vmap(compute)
    return list(compute(*state))


def _shapes(qpos: Any, *_: Any, ids: tuple[int, ...], **__: Any) -> list[Any]:
    return [qpos.update(shape=(*qpos.shape[:-1], len(ids), size)) for size in _SIZES]


def _batched(state: Any, axes: Any, **options: Any) -> tuple[Any, list[int]]:
    pairs = list(zip(state, axes, strict=True))
    size = next(x.shape[axis] for x, axis in pairs if axis is not None)
    leading = (batching.bdim_at_front(x, axis, size) for x, axis in pairs)
    return _frames_p.bind(*leading, **options), [0] * len(_SIZES)


def _differentiated(state: Any, tangents: Any, **options: Any) -> Any:
    filled = tuple(map(ad.instantiate_zeros, tangents))
    return jax.jvp(functools.partial(_computed, **options), tuple(state), filled)


_frames_p = Primitive("frames")
_frames_p.multiple_results = True
_frames_p.def_impl(_computed)
_frames_p.def_abstract_eval(_shapes)
batching.primitive_batchers[_frames_p] = _batched
ad.primitive_jvps[_frames_p] = _differentiated
mlir.register_lowering(_frames_p, mlir.lower_fun(_computed))
mlir.register_lowering(
    _frames_p, mlir.lower_fun(functools.partial(_computed, generated=True)), platform="cpu"
)
