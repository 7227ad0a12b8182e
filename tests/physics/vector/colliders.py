"""One collider in lanes beside MuJoCo C's, on a model of two geoms."""

import ctypes
import inspect
from pathlib import Path

import jax
import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from mcpjax.lanes.control import if_any, loop
from mcpjax.lanes.kernel import Kernel
from mcpjax.lanes.memory import Records, Variable
from mcpjax.lanes.values import scalars, where
from mcpjax.physics.vector.collision.primitive import PairContext, Shape
from mcpjax.physics.vector.model import Model

_TYPES = int(mujoco.mjtGeom.mjGEOM_SDF) + 1
_LIBRARY = ctypes.CDLL(str(next(Path(mujoco.__file__).parent.glob("libmujoco.*"))))
_TABLE = (ctypes.c_void_p * _TYPES * _TYPES).in_dll(_LIBRARY, "mjCOLLISIONFUNC")
_Collider = ctypes.CFUNCTYPE(
    ctypes.c_int, *[ctypes.c_void_p] * 3, ctypes.c_int, ctypes.c_int, ctypes.c_double
)


def two_geoms(first, second, assets=""):
    """A model of two geoms, each given by its attributes."""
    return mujoco.MjModel.from_xml_string(f"""
        <mujoco><asset>{assets}</asset><worldbody>
          <geom {first}/><body><freejoint/><geom {second}/></body>
        </worldbody></mujoco>""")


def turns(random, count):
    return Rotation.random(count, random_state=random).as_matrix()


def tilts(random, count, angle):
    return Rotation.from_rotvec(random.normal(0, angle, (count, 3))).as_matrix()


def placed(pos, mat, random):
    """Poses of both geoms, from the second's in the frame of the first, which is anywhere."""
    origin, frame = random.uniform(-0.3, 0.3, pos.shape), turns(random, len(pos))
    second = origin + np.einsum("nij,nj->ni", frame, pos)
    return np.stack([origin, second], 1), np.stack([frame, frame @ mat], 1)


def in_mujoco(model, poses, reach=0.0):
    """For each pose, a row for each contact: distance, position, normal and tangent."""
    collide, data = _Collider(_TABLE[model.geom_type[0]][model.geom_type[1]]), mujoco.MjData(model)
    found = []
    for pos, mat in zip(*poses, strict=True):
        data.geom_xpos, data.geom_xmat = pos, mat.reshape(2, 9)
        rows = np.zeros((mujoco.mjMAXCONPAIR, 10))
        rows = rows[: collide(model._address, data._address, rows.ctypes.data, 0, 1, reach)]
        for row in rows:
            frame = np.concatenate([row[4:], np.zeros(3)])
            _LIBRARY.mju_makeFrame(ctypes.c_void_p(frame.ctypes.data))
            row[4:] = frame[:6]
        found.append(rows)
    return found


def on_shapes(function, model, poses):
    """Evaluate `function(m, a, b)` in lanes, for each pose."""

    def traced(pos, mat):
        m = Model(model, {})
        shapes = (Shape(pos[i], mat[i], m.geom_size[i], float(m.geom_dataid[i])) for i in (0, 1))
        return function(m, *shapes)

    kernel = Kernel(traced, np.zeros((2, 3)), np.zeros((2, 3, 3)))
    return jax.device_get(jax.jit(jax.vmap(kernel))(*poses))


def in_lanes(collider, model, poses, reach=0.0, most=mujoco.mjMAXCONPAIR):
    """The same rows as `in_mujoco`, from a collider in lanes."""

    def collect(m, a, b):
        needs_context = "context" in inspect.signature(collider).parameters
        rows, count = Records(most, row=(10,)), Variable(0.0)
        for i in loop(most):
            rows[i].row = 0.0
        for touch in collider(a, b, *[PairContext(m, reach, True)] * needs_context):
            with if_any(exists := touch.dist < reach):
                row = scalars(touch.dist, *touch.pos, *touch.normal, *touch.tangent())
                for i in loop(most):
                    here = exists & (abs(count.get() - i.as_value()) < 0.5)
                    rows[i].row = where(here, row, rows[i].row)
                count.add(where(exists, 1.0, 0.0))
        return np.stack([rows[i].row for i in range(most)]), count.get()

    results = zip(*on_shapes(collect, model, poses), strict=True)
    return [rows[: int(count)] for rows, count in results]


def same(found, expected):
    """Whether two sets of contacts are equal, in any order."""
    if len(found) != len(expected):
        return False
    tolerance = np.repeat([2e-6, 2e-5, 1e-3], [1, 3, 6])
    close = (abs(found[:, None] - expected[None]) <= tolerance).all(axis=2)
    return close.any(axis=0).all() and close.any(axis=1).all()


def assert_same_contacts(collider, model, poses, reach=0.0, share=0.995):
    """Compare the poses that touch. In a few, float32 rounds a tie the other way."""
    both = zip(in_lanes(collider, model, poses, reach), in_mujoco(model, poses, reach), strict=True)
    agree = [same(a, b) for a, b in both if len(a) + len(b)]
    assert len(agree) > len(poses[0]) / 10
    assert np.mean(agree) >= share
