"""MuJoCo's own narrow phase, called from the generated code for one lane at a time.

An entry of MuJoCo's table `mjCOLLISIONFUNC` needs only the model, and an `mjData` that holds the
poses of the two geoms. Its contacts agree with MuJoCo's by construction.
"""

import ctypes
import functools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import mujoco

from mcpjax.lanes import foreign
from mcpjax.lanes.control import loop
from mcpjax.lanes.foreign import Address, Lane
from mcpjax.lanes.memory import Records, Shared, Variable
from mcpjax.lanes.values import Condition, Scalar, Scalars, largest, scalars, where
from mcpjax.physics.model_info import model_digest
from mcpjax.physics.vector.algebra import Frame, Y, Z
from mcpjax.physics.vector.collision.primitive import Shape, Touch
from mcpjax.physics.vector.model import Model

MOST_CONTACTS = mujoco.mjMAXCONPAIR
MIN_MEMORY = 2**19
"""The bytes of `<size memory>` that the narrow phase is sure to find enough."""
_TYPES = int(mujoco.mjtGeom.mjGEOM_SDF) + 1
_CONTACT_WORDS = 10
"""An `mjPreContact` has a distance, a position, a normal and a tangent."""


class Workspace(NamedTuple):
    """The model, and an `mjData` of it that this thread has to itself."""

    model: Address
    data: Address
    geom_xpos: Address
    geom_xmat: Address

    def place(self, lane: Lane, geom: Scalar, frame: Frame | Shape) -> None:
        """Give the geom the pose that it has in this lane."""
        number = lane.position(geom)
        (self.geom_xpos + number * 3).store([lane.double(x) for x in frame.pos])
        (self.geom_xmat + number * 9).store([lane.double(x) for x in frame.mat.flat])


def workspace(m: Model) -> Workspace:
    """Borrow an `mjData` until the control step ends."""
    name = _name(m)
    if name not in _WORKSPACES:
        threads = range(2 + (os.cpu_count() or 1))
        _WORKSPACES[name] = m.source, [mujoco.MjData(m.source) for _ in threads]
    model, datas = _WORKSPACES[name]
    rows = [
        (model._address, x._address, x.geom_xpos.ctypes.data, x.geom_xmat.ctypes.data)
        for x in datas
    ]
    row = foreign.borrow(name, rows, owner=_WORKSPACES[name])
    return Workspace(*((row + i).follow() for i in range(len(Workspace._fields))))


def symbol(name: str) -> Address:
    """Return the address of one of MuJoCo's public functions or variables."""
    return Address.of(name, ctypes.addressof(ctypes.c_char.in_dll(_library(), name)), _library())


def collide(
    m: Model, geoms: Scalars, a: Shape, b: Shape, reach: Scalar, lanes: Condition
) -> Iterator[Touch]:
    """Loop over the contacts that MuJoCo finds between two geoms in these lanes."""
    found, counts = Records(MOST_CONTACTS, words=(_CONTACT_WORDS,)), Variable(0.0)
    buffer = Address.local(MOST_CONTACTS * _CONTACT_WORDS)
    first, second = (Shared(m.source.geom_type)[geom] for geom in geoms)
    for lane in foreign.each_lane(lanes):
        own = workspace(m)
        own.place(lane, geoms[0], a)
        own.place(lane, geoms[1], b)
        collider = (symbol("mjCOLLISIONFUNC") + lane.position(first * _TYPES + second)).follow()
        count = collider.call(
            own.model, own.data, buffer, *map(lane.integer, geoms), lane.double(reach)
        )
        counts.set(where(lane.only, count.as_value(), counts.get()))
        for k in loop(count):
            words = [(buffer + k * _CONTACT_WORDS + i).load() for i in range(_CONTACT_WORDS)]
            found[k].words = where(lane.only, scalars(*words), found[k].words)
    for k in loop(largest(counts.get())):
        dist, (pos, normal, tangent) = (words := found[k].words)[0], words[1:].reshape(3, 3)
        along = where(tangent @ tangent > 0.25, tangent, where(abs(normal[1]) < 0.5, Y, Z))
        yield Touch(dist, pos, normal, along).only_if(k.as_value() < counts.get())


_WORKSPACES: dict[str, tuple[mujoco.MjModel, list[mujoco.MjData]]] = {}


@functools.lru_cache(maxsize=1)
def _name(m: Model) -> str:
    return f"workspaces_{model_digest(m.source).hex()[:24]}"


@functools.cache
def _library() -> ctypes.CDLL:
    folder = Path(mujoco.__file__).parent
    patterns = "libmujoco.so*", "libmujoco.*.dylib", "mujoco.dll"
    return ctypes.CDLL(str(next(path for x in patterns for path in folder.glob(x))))
