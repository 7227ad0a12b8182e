"""Poses and velocities from `qpos` and `qvel`, whichever engine steps them.

Only the chains that lead to the wanted frames are followed. A vector is a tuple of scalars, so the
model's zeros drop out while tracing. The scalars may be JAX's or those of `lanes`.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import mujoco
from jaxtyping import Array, Float

from mcpjax.lanes.functions import sin_cos
from mcpjax.lanes.values import Value, sqrt

_FREE, _BALL, _SLIDE = range(3)
"""As in `mjtJoint`."""
_Vector = Sequence[Any]


class Motion(NamedTuple):
    """A frame in the world, and its velocities in the world's axes."""

    pos: Any = (0.0, 0.0, 0.0)
    quat: Any = (1.0, 0.0, 0.0, 0.0)
    linvel: Any = (0.0, 0.0, 0.0)
    angvel: Any = (0.0, 0.0, 0.0)


def follow_chains(
    m: mujoco.MjModel, qpos: _Vector, qvel: _Vector, mocap: Callable[[int], tuple[_Vector, _Vector]]
) -> Callable[[str, int], Motion]:
    """Return a function from "body" or "site", and an index, to that frame's motion."""

    @functools.cache
    def body(index: int) -> Motion:
        if not index:
            return Motion()
        if m.body_mocapid[index] >= 0:
            pos, quat = mocap(m.body_mocapid[index])
            return Motion(pos, _unit(quat))
        motion = _placed(body(m.body_parentid[index]), m.body_pos[index], m.body_quat[index])
        for joint in range(m.body_jntadr[index], m.body_jntadr[index] + m.body_jntnum[index]):
            motion = _moved(motion, m.joint(joint), qpos, qvel)
        return motion

    def site(index: int) -> Motion:
        return _placed(body(m.site_bodyid[index]), m.site_pos[index], m.site_quat[index])

    return lambda kind, index: body(index) if kind == "body" else site(index)


@jax.jit
def as_matrix(quat: Float[Array, "... 4"]) -> Float[Array, "... 3 3"]:
    parts = jnp.unstack(quat, axis=-1)
    axes = (_rotated(parts, [float(i == j) for j in range(3)]) for i in range(3))
    return jnp.stack([jnp.stack(axis, axis=-1) for axis in axes], axis=-1)


def _placed(motion: Motion, pos: Any, quat: Any) -> Motion:
    return _shifted(motion, pos.tolist())._replace(quat=_times(motion.quat, quat.tolist()))


def _moved(motion: Motion, joint: Any, qpos: _Vector, qvel: _Vector) -> Motion:
    kind, q, v = joint.type[0], qpos[joint.qposadr[0] :], qvel[joint.dofadr[0] :]
    if kind == _FREE:
        return Motion(q[:3], quat := _unit(q[3:7]), v[:3], _rotated(quat, v[3:6]))
    if kind == _BALL:
        turn, rate = _unit(q[:4]), v[:3]
    else:
        axis, shift = joint.axis.tolist(), q[0] - float(joint.qpos0[0])
        rate = _scaled(axis, v[0])
        if kind == _SLIDE:
            motion = _shifted(motion, _scaled(axis, shift))
            return motion._replace(linvel=_added(motion.linvel, _rotated(motion.quat, rate)))
        half = shift / 2
        sin, cos = sin_cos(half) if isinstance(half, Value) else (jnp.sin(half), jnp.cos(half))
        turn = [cos, *_scaled(axis, sin)]
    anchor, quat = _shifted(motion, joint.pos.tolist()), _times(motion.quat, turn)
    turned = anchor._replace(quat=quat, angvel=_added(anchor.angvel, _rotated(quat, rate)))
    return _shifted(turned, (-joint.pos).tolist())


def _shifted(motion: Motion, offset: _Vector) -> Motion:
    arm = _rotated(motion.quat, offset)
    linvel = _added(motion.linvel, _cross(motion.angvel, arm))
    return motion._replace(pos=_added(motion.pos, arm), linvel=linvel)


def _rotated(quat: _Vector, vector: _Vector) -> _Vector:
    twice = _scaled(_cross(quat[1:], vector), 2.0)
    return _added(vector, _scaled(twice, quat[0]), _cross(quat[1:], twice))


def _times(a: _Vector, b: _Vector) -> _Vector:
    vector = _added(_scaled(b[1:], a[0]), _scaled(a[1:], b[0]), _cross(a[1:], b[1:]))
    return [_sum(_product(a[0], b[0]), -_sum(*map(_product, a[1:], b[1:]))), *vector]


def _unit(quat: _Vector) -> _Vector:
    square = _sum(*(x * x for x in quat))
    return _scaled(quat, 1 / sqrt(square) if isinstance(square, Value) else jax.lax.rsqrt(square))


def _cross(a: _Vector, b: _Vector) -> _Vector:
    return [_sum(_product(a[i], b[j]), -_product(a[j], b[i])) for i, j in ((1, 2), (2, 0), (0, 1))]


def _scaled(vector: _Vector, factor: Any) -> _Vector:
    return [_product(x, factor) for x in vector]


def _added(*vectors: _Vector) -> _Vector:
    return list(map(_sum, *vectors))


def _product(a: Any, b: Any) -> Any:
    for constant, other in ((a, b), (b, a)):
        if isinstance(constant, float) and constant in (0, 1):
            return other if constant else 0.0
    return a * b


def _sum(*terms: Any) -> Any:
    first, *others = [x for x in terms if not (isinstance(x, float) and x == 0)] or [0.0]
    return sum(others, first)
