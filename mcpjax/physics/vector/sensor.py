"""Sensors, and the contact forces on bodies."""

import bisect
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import mujoco
import numpy as np

from mcpjax.lanes.control import if_equal, loop
from mcpjax.lanes.memory import Records, Table, Variable
from mcpjax.lanes.values import Scalars, clip, minimum, scalars, where
from mcpjax.physics.engine import measures_forces
from mcpjax.physics.vector import algebra, ray, smooth
from mcpjax.physics.vector.actuation import Actuation
from mcpjax.physics.vector.algebra import at_point, cross, normalize, quat_mul, zeros
from mcpjax.physics.vector.collision_primitive import NEVER
from mcpjax.physics.vector.constraint import make_rows
from mcpjax.physics.vector.contact import Contacts
from mcpjax.physics.vector.contact_list import Group
from mcpjax.physics.vector.loads import body_loads
from mcpjax.physics.vector.model import BALL, FREE, HINGE, Model
from mcpjax.physics.vector.smooth import Data, Mass
from mcpjax.physics.vector.solver import Solver

_OBJ = mujoco.mjtObj
_UNTURNED = scalars(1.0, 0.0, 0.0, 0.0)


def blank_readings(m: Model) -> tuple[Scalars, Scalars]:
    return zeros(m.nsensordata), zeros(m.nbody if measures_forces(m.source) else 0, 6)


class _Place(NamedTuple):
    """A frame that is fixed in a body, and how it moves, in the world's axes."""

    origin: Scalars
    pos: Scalars
    mat: Scalars
    quat: Scalars
    angvel: Scalars
    linvel: Scalars
    angacc: Scalars
    linacc: Scalars


class Sensors:
    """All that can be measured of one state, once its accelerations are known."""

    def __init__(
        self, d: Data, actuation: Actuation, contacts: Contacts, solver: Solver, qacc: Scalars
    ) -> None:
        self.d, self.m, self.actuation = d, d.m, actuation
        self._contacts, self._solver, self._subtrees = contacts, solver, dict[int, Mass]()
        self._cacc = {link: x + d.cacc_bias[link] for link, x in smooth.to_links(d, qacc).items()}

    def read(self) -> tuple[Scalars, Scalars]:
        """`sensordata` and `cfrc_ext`."""
        m, (sensordata, cfrc_ext) = self.m, blank_readings(self.m)
        for index in range(m.nsensor):
            kind = mujoco.mjtSensor(m.sensor_type[index]).name.removeprefix("mjSENS_").lower()
            values = np.array(READERS[kind](self, index, m.sensor_objid[index]), object).ravel()
            if (cutoff := m.sensor_cutoff[index]) > 0 and kind != "contact":
                if m.sensor_datatype[index] == mujoco.mjtDataType.mjDATATYPE_REAL:
                    values = scalars(*(clip(x, -cutoff, cutoff) for x in values))
                elif m.sensor_datatype[index] == mujoco.mjtDataType.mjDATATYPE_POSITIVE:
                    values = scalars(*(minimum(x, cutoff) for x in values))
            sensordata[m.sensor_adr[index] :][: m.sensor_dim[index]] = values
        for body in range(1, len(cfrc_ext)):
            cfrc_ext[body] = self.cfrc_ext(body)
        return sensordata, cfrc_ext

    def cfrc_ext(self, body: int) -> Scalars:
        return algebra.about(self._external[body], self.tree_com(body))

    def tree_com(self, body: int) -> Scalars:
        """The centre of mass of the body's tree, from the body's origin."""
        root = self.m.body_rootid[body]
        return self._subtree(root).com + (self.d.origin(root) - self.d.origin(body))

    def place(self, kind: int, index: int) -> _Place:
        m, d = self.m, self.d
        if kind == _OBJ.mjOBJ_XBODY:
            body, pos, quat = index, zeros(3), _UNTURNED
        elif kind == _OBJ.mjOBJ_BODY:
            body, pos, quat = index, m.body_ipos[index], m.body_iquat[index]
        else:
            prefix = "site" if kind == _OBJ.mjOBJ_SITE else "geom"
            body, pos, quat = (
                getattr(m, f"{prefix}_{x}")[index] for x in ("bodyid", "pos", "quat")
            )
        (pos, mat), link = d.frame(body, pos, quat), m.link(body)
        velocity, acceleration = d.cvel[link], self._cacc[link]
        angvel, linvel = velocity[:3], at_point(velocity, pos)
        linacc = at_point(acceleration, pos) + cross(angvel, linvel)
        quat = quat_mul(self._xquat(body), quat)
        return _Place(d.origin(body), pos, mat, quat, angvel, linvel, acceleration[:3], linacc)

    def local(self, site: int, quantity: str) -> Scalars:
        place = self.place(int(_OBJ.mjOBJ_SITE), site)
        return np.asarray(getattr(place, quantity) @ place.mat)

    def frame(self, sensor: int) -> _Place:
        """A frame sensor's object, as seen from its reference frame if it has one."""
        m = self.m
        own = self.place(m.sensor_objtype[sensor], m.sensor_objid[sensor])
        if m.sensor_refid[sensor] < 0:
            return own._replace(pos=own.origin + own.pos)
        other = self.place(m.sensor_reftype[sensor], m.sensor_refid[sensor])
        apart = (own.origin - other.origin) + (own.pos - other.pos)
        return own._replace(
            pos=apart @ other.mat,
            mat=other.mat.T @ own.mat,
            quat=quat_mul(algebra.quat_inv(other.quat), own.quat),
            angvel=(own.angvel - other.angvel) @ other.mat,
            linvel=(own.linvel - other.linvel - cross(other.angvel, apart)) @ other.mat,
        )

    def transmitted(self, site: int) -> Scalars:
        """The torque and force on the site's body from its parent, in the site's frame."""
        m, d, total = self.m, self.d, zeros(6)
        root, (pos, mat) = m.site_bodyid[site], d.site(site)
        for body in m.subtree(root):
            link, inertia = m.link(body), d.mass(body).spatial()
            own = smooth.inertial_force(inertia, d.cvel[link], self._cacc[link])
            total += algebra.about(
                own - self._external[body], pos + (d.origin(root) - d.origin(body))
            )
        return total.reshape(2, 3) @ mat

    def subtree_com(self, root: int) -> Scalars:
        return self.d.origin(root) + self._subtree(root).com

    def subtree_momentum(self, root: int) -> Scalars:
        """The angular momentum about the centre of mass, and the velocity of that centre."""
        m, d, whole, total = self.m, self.d, self._subtree(root), zeros(6)
        for body in m.subtree(root):
            momentum = d.mass(body).spatial() @ d.cvel[m.link(body)]
            total += algebra.about(momentum, whole.com + (d.origin(root) - d.origin(body)))
        return scalars(total[:3], total[3:] * (1 / (whole.mass + algebra.TINY)))

    def touch(self, site: int) -> Any:
        """The normal forces on the site's body whose line, on its way out, crosses the site."""
        m, contacts, total = self.m, self._contacts, Variable(0.0)
        body, (pos, mat) = m.site_bodyid[site], self.d.site(site)
        for group in self._groups_of([body]):
            for slot in group.slots():
                found = contacts.found[slot]
                first, second = (_is(x, body) for x in contacts.bodies(slot))
                point = found.pos + where(first, contacts.offsets[group.number], 0.0)
                direction = found.normal @ mat * where(first, 1.0, -1.0)
                shape, size = ray.SHAPES[m.site_type[site]], m.site_size[site]
                hits = shape(size, (point - pos) @ mat, direction) & (first | second)
                total.add(where(hits, self._solver.contact_force(slot)[0], 0.0))
        return total.get()

    def contacts_found(self, sensor: int) -> Scalars:
        """Each place of the sensor holds the number of contacts, if there are enough to fill it."""
        m, contacts, count = self.m, self._contacts, Variable(0.0)
        wanted = (
            self._geoms_of(m.sensor_objtype[sensor], m.sensor_objid[sensor]),
            self._geoms_of(m.sensor_reftype[sensor], m.sensor_refid[sensor]),
        )
        members = Table([[float(geom in geoms) for geoms in wanted] for geom in range(m.ngeom)])
        for group in self._groups_of(m.geom_bodyid[sorted(wanted[0])]):
            for slot in group.slots():
                a, b = (members[geom] for geom in contacts.geoms(slot))
                matches = (a[0] * b[1] + a[1] * b[0] > 0) & (contacts.found[slot].dist < NEVER)
                count.add(where(matches, 1.0, 0.0))
        found = count.get()
        return scalars(*(where(found > k, found, 0.0) for k in range(m.sensor_dim[sensor])))

    def _groups_of(self, bodies: Sequence[int]) -> Iterator[Group]:
        """Loop over the groups of contacts that may involve any of these bodies."""
        welds = set(self.m.body_weldid[list(bodies)])
        involved = [int(bool(welds & set(sides))) for sides in self._contacts.sides]
        for group in self._contacts.groups() if any(involved) else ():
            with if_equal(Table(involved)[group.number], 1):
                yield group

    @functools.cached_property
    def _external(self) -> list[Scalars]:
        """The spatial force on each body, of its contacts and of what is applied."""
        m, contacts = self.m, self._contacts
        geoms = {x for pair in contacts.pairs for x in pair.geoms}
        geoms = geoms.union(*{pair.terrain for pair in contacts.pairs})
        touched = sorted(set(m.geom_bodyid[sorted(geoms)]) - {0}, key=lambda x: m.body_weldid[x])
        welds, sums = [m.body_weldid[body] for body in touched], Records(len(touched), force=(6,))
        for place in range(len(touched)):
            sums[place].force = 0.0
        spans = [
            [(bisect.bisect_left(welds, side), welds.count(side)) for side in sides]
            for sides in contacts.sides
        ]
        for group in contacts.groups() if touched else ():
            for slot in group.slots():
                force = contacts.spatial_force(slot, self._solver.contact_force(slot))
                forces = -algebra.about(force, -contacts.offsets[group.number]), force
                sides = zip(Table(spans)[group.number], contacts.bodies(slot), forces, strict=True)
                for (start, count), body, on_side in sides:
                    for k in loop(count):
                        is_it = _is(body, Table([float(x) for x in touched])[k + start])
                        sums[k + start].force += where(is_it, on_side, 0.0)
        found = {body: sums[place].force for place, body in enumerate(touched)}
        loads = body_loads(self.d, self.actuation, make_rows(self.d), self._solver.row_force)
        on_bodies = (found.get(x, 0.0) + loads[x] + self.d.applied(x) for x in range(1, m.nbody))
        return [zeros(6), *on_bodies]

    def _subtree(self, root: int) -> Mass:
        """Its bodies as one, from the origin of `root`."""
        if root not in self._subtrees:
            d, parts = self.d, []
            for body in self.m.subtree(root):
                own = d.mass(body)
                parts.append(own._replace(com=own.com + (d.origin(body) - d.origin(root))))
            self._subtrees[root] = smooth.combine(parts)
        return self._subtrees[root]

    def _xquat(self, body: int) -> Scalars:
        """Only sensors need quaternions, whose sign a matrix does not keep."""
        m, d = self.m, self.d
        if not body:
            return _UNTURNED
        if (mocap := m.body_mocapid[body]) >= 0:
            return normalize(np.asarray(d.state.mocap_quat[mocap]))
        quat = quat_mul(self._xquat(m.body_parentid[body]), m.body_quat[body])
        for joint in m.joints(body):
            kind, q, q0 = m.jnt_type[joint], *(x[m.joint_qpos(joint)] for x in (d.qpos, m.qpos0))
            if kind == FREE:
                quat = normalize(q[3:])
            elif kind == BALL:
                quat = quat_mul(quat, normalize(q))
            elif kind == HINGE:
                quat = quat_mul(quat, algebra.axis_angle_to_quat(m.jnt_axis[joint], q[0] - q0[0]))
        return quat

    def _geoms_of(self, kind: int, index: int) -> set[int]:
        m = self.m
        if kind == _OBJ.mjOBJ_GEOM:
            return {index}
        bodies = [index] if kind == _OBJ.mjOBJ_BODY else m.subtree(max(index, 0))
        return {geom for geom in range(m.ngeom) if m.geom_bodyid[geom] in bodies}


def _is(body: Any, other: Any) -> Any:
    return abs(body - other) < 0.5


READERS: dict[str, Callable[[Any, int, int], Any]] = {
    "jointpos": lambda s, _, joint: s.d.qpos[s.m.joint_qpos(joint)],
    "jointvel": lambda s, _, joint: s.d.qvel[s.m.joint_dofs(joint)],
    "ballquat": lambda s, _, joint: normalize(s.d.qpos[s.m.joint_qpos(joint)]),
    "ballangvel": lambda s, _, joint: s.d.qvel[s.m.joint_dofs(joint)],
    "jointactfrc": lambda s, _, joint: s.actuation.qfrc[s.m.joint_dofs(joint)],
    "tendonpos": lambda s, _, tendon: s.d.tendon(tendon)[0],
    "tendonvel": lambda s, _, tendon: s.d.speed(s.d.tendon(tendon)[1]),
    "actuatorpos": lambda s, _, actuator: s.actuation.actuators[actuator].length,
    "actuatorvel": lambda s, _, actuator: s.actuation.actuators[actuator].velocity,
    "actuatorfrc": lambda s, _, actuator: s.actuation.actuators[actuator].force,
    "accelerometer": lambda s, _, site: s.local(site, "linacc"),
    "velocimeter": lambda s, _, site: s.local(site, "linvel"),
    "gyro": lambda s, _, site: s.local(site, "angvel"),
    "magnetometer": lambda s, _, site: s.m.opt.magnetic.astype(object) @ s.d.site(site).mat,
    "torque": lambda s, _, site: s.transmitted(site)[0],
    "force": lambda s, _, site: s.transmitted(site)[1],
    "touch": lambda s, _, site: s.touch(site),
    "contact": lambda s, sensor, _: s.contacts_found(sensor),
    "framepos": lambda s, sensor, _: s.frame(sensor).pos,
    "framequat": lambda s, sensor, _: s.frame(sensor).quat,
    "framexaxis": lambda s, sensor, _: s.frame(sensor).mat[:, 0],
    "frameyaxis": lambda s, sensor, _: s.frame(sensor).mat[:, 1],
    "framezaxis": lambda s, sensor, _: s.frame(sensor).mat[:, 2],
    "framelinvel": lambda s, sensor, _: s.frame(sensor).linvel,
    "frameangvel": lambda s, sensor, _: s.frame(sensor).angvel,
    "framelinacc": lambda s, sensor, _: s.frame(sensor).linacc,
    "frameangacc": lambda s, sensor, _: s.frame(sensor).angacc,
    "subtreecom": lambda s, _, body: s.subtree_com(body),
    "subtreeangmom": lambda s, _, body: s.subtree_momentum(body)[0],
    "subtreelinvel": lambda s, _, body: s.subtree_momentum(body)[1],
}
"""By the name of a sensor's type: its reading, from its own id and that of its object."""
