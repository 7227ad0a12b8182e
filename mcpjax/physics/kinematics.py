"""Poses and velocities from `qpos` and `qvel`, in JAX, whichever engine steps them.

Only the chains that lead to the wanted frames are followed. A vector is a tuple of scalars: the
model's zeros then drop out while tracing, and a batch of environments fills a CPU's lanes.
"""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import mujoco
from jaxtyping import Array, Float

_FREE, _BALL, _SLIDE = range(3)
"""As in `mjtJoint`."""
_Vector = Sequence[Any]


class Motion(NamedTuple):
    """A frame in the world, and its velocities in the world's axes."""

    pos: Any = (0.0, 0.0, 0.0)
    quat: Any = (1.0, 0.0, 0.0, 0.0)
    linvel: Any = (0.0, 0.0, 0.0)
    angvel: Any = (0.0, 0.0, 0.0)


class Kinematics:
    def __init__(self, model: mujoco.MjModel) -> None:
        self._model = model
        self.motions = jax.jit(self._motions, static_argnums=(0, 1), inline=True)
        """With a row for each of the bodies or sites. A task asks often, and this traces once."""

    def _motions(self, kind: str, ids: tuple[int, ...], *state: Array) -> Motion:
        """`state` is qpos, qvel, mocap_pos and mocap_quat."""
        m, (qpos, qvel) = self._model, map(jnp.unstack, state[:2])

        @functools.cache
        def body(index: int) -> Motion:
            if not index:
                return Motion()
            if (mocap := m.body_mocapid[index]) >= 0:
                return Motion(jnp.unstack(state[2][mocap]), _unit(jnp.unstack(state[3][mocap])))
            motion = _placed(body(m.body_parentid[index]), m.body_pos[index], m.body_quat[index])
            for joint in range(m.body_jntadr[index], m.body_jntadr[index] + m.body_jntnum[index]):
                motion = _moved(motion, m.joint(joint), qpos, qvel)
            return motion

        def site(index: int) -> Motion:
            return _placed(body(m.site_bodyid[index]), m.site_pos[index], m.site_quat[index])

        found = map(body if kind == "body" else site, ids)
        return Motion(*(jnp.array(rows, jnp.float32) for rows in zip(*found, strict=True)))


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
        turn = [jnp.cos(shift / 2), *_scaled(axis, jnp.sin(shift / 2))]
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
    return _scaled(quat, jax.lax.rsqrt(_sum(*(x * x for x in quat))))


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
