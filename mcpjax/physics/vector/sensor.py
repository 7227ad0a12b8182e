"""Sensors. Those that read contacts, and rangefinders, have files of their own."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import mujoco
import numpy as np

from mcpjax.lanes.values import Scalars, clip, minimum, scalars, where
from mcpjax.physics.engine import measures_forces
from mcpjax.physics.vector import algebra, ray, smooth
from mcpjax.physics.vector.actuation import Actuation, on_tendon
from mcpjax.physics.vector.algebra import at_point, cross, normalize, quat_mul, zeros
from mcpjax.physics.vector.constraint import Row, make_rows
from mcpjax.physics.vector.contact_sensor import contact_sensors
from mcpjax.physics.vector.external import external_forces
from mcpjax.physics.vector.model import Model
from mcpjax.physics.vector.rangefinder import rangefinders
from mcpjax.physics.vector.smooth import UNTURNED, Data, Mass
from mcpjax.physics.vector.solver.contacts import Contacts
from mcpjax.physics.vector.solver.solve import Forces

_OBJ = mujoco.mjtObj
_FAMILIES = {
    _OBJ.mjOBJ_SITE.value: "site",
    _OBJ.mjOBJ_GEOM.value: "geom",
    _OBJ.mjOBJ_CAMERA.value: "cam",
}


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
        self, d: Data, actuation: Actuation, contacts: Contacts, solved: Forces, qacc: Scalars
    ) -> None:
        self.d, self.m, self.actuation = d, d.m, actuation
        self._contacts, self._solved, self._subtrees = contacts, solved, dict[int, Mass]()
        self._cacc = {link: x + d.cacc_bias[link] for link, x in smooth.to_links(d, qacc).items()}

    def read(self) -> tuple[Scalars, Scalars]:
        """`sensordata` and `cfrc_ext`."""
        m, (sensordata, cfrc_ext) = self.m, blank_readings(self.m)
        if not m.has("sensor"):
            return sensordata, cfrc_ext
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
            body, pos, quat = index, zeros(3), UNTURNED
        elif kind == _OBJ.mjOBJ_BODY:
            body, pos, quat = index, m.body_ipos[index], m.body_iquat[index]
        else:
            body, pos, quat = (
                getattr(m, f"{_FAMILIES[kind]}_{x}")[index] for x in ("bodyid", "pos", "quat")
            )
        (pos, mat), link = d.frame(body, pos, quat), m.link(body)
        velocity, acceleration = d.cvel[link], self._cacc[link]
        angvel, linvel = velocity[:3], at_point(velocity, pos)
        linacc = at_point(acceleration, pos) + cross(angvel, linvel)
        quat = quat_mul(d.xquat(body), quat)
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

    def inside(self, sensor: int) -> Any:
        """Return 1 if the sensor's object is inside its site, and otherwise 0."""
        m, site = self.m, self.m.sensor_refid[sensor]
        inside = ray.SOLIDS[m.site_type[site]].contains(m.site_size[site], self.frame(sensor).pos)
        return where(inside, 1.0, 0.0)

    def limit(self, kind: str, index: int) -> Scalars:
        """Return the distance, speed and force of a joint's or a tendon's first active limit."""
        reading = zeros(3)
        for number, row in reversed(list(enumerate(self._rows))):
            if row.limit == (kind, index):
                own = scalars(row.pos, self.d.speed(row.jacobian), self._solved.row_force(number))
                reading = where(row.pos < 0, own, reading)
        return reading

    def tendon_force(self, tendon: int) -> Any:
        """Return the sum of the forces of the tendon's actuators."""
        return sum((self.actuation.actuators[x].force for x in on_tendon(self.m, tendon)), 0.0)

    @functools.cached_property
    def of_contacts(self) -> dict[int, Scalars]:
        return contact_sensors(self.d, self._contacts, self._solved)

    @functools.cached_property
    def ranges(self) -> dict[int, Scalars]:
        return rangefinders(self.d)

    @functools.cached_property
    def _rows(self) -> list[Row]:
        return make_rows(self.d)

    @functools.cached_property
    def _external(self) -> Scalars:
        return external_forces(self.d, self.actuation, self._rows, self._contacts, self._solved)

    def _subtree(self, root: int) -> Mass:
        """Its bodies as one, from the origin of `root`."""
        if root not in self._subtrees:
            d, parts = self.d, []
            for body in self.m.subtree(root):
                own = d.mass(body)
                parts.append(own._replace(com=own.com + (d.origin(body) - d.origin(root))))
            self._subtrees[root] = smooth.combine(parts)
        return self._subtrees[root]


READERS: dict[str, Callable[[Any, int, int], Any]] = {
    "jointpos": lambda s, _, joint: s.d.qpos[s.m.joint_qpos(joint)],
    "jointvel": lambda s, _, joint: s.d.qvel[s.m.joint_dofs(joint)],
    "ballquat": lambda s, _, joint: normalize(s.d.qpos[s.m.joint_qpos(joint)]),
    "ballangvel": lambda s, _, joint: s.d.qvel[s.m.joint_dofs(joint)],
    "jointactfrc": lambda s, _, joint: s.actuation.qfrc[s.m.joint_dofs(joint)],
    "jointlimitpos": lambda s, _, joint: s.limit("joint", joint)[0],
    "jointlimitvel": lambda s, _, joint: s.limit("joint", joint)[1],
    "jointlimitfrc": lambda s, _, joint: s.limit("joint", joint)[2],
    "tendonlimitpos": lambda s, _, tendon: s.limit("tendon", tendon)[0],
    "tendonlimitvel": lambda s, _, tendon: s.limit("tendon", tendon)[1],
    "tendonlimitfrc": lambda s, _, tendon: s.limit("tendon", tendon)[2],
    "tendonactfrc": lambda s, _, tendon: s.tendon_force(tendon),
    "tendonpos": lambda s, _, tendon: s.d.tendons[tendon][0],
    "tendonvel": lambda s, _, tendon: s.d.speed(s.d.tendons[tendon][1]),
    "actuatorpos": lambda s, _, actuator: s.actuation.actuators[actuator].length,
    "actuatorvel": lambda s, _, actuator: s.actuation.actuators[actuator].velocity,
    "actuatorfrc": lambda s, _, actuator: s.actuation.actuators[actuator].force,
    "accelerometer": lambda s, _, site: s.local(site, "linacc"),
    "velocimeter": lambda s, _, site: s.local(site, "linvel"),
    "gyro": lambda s, _, site: s.local(site, "angvel"),
    "magnetometer": lambda s, _, site: s.m.opt.magnetic.astype(object) @ s.d.site(site).mat,
    "torque": lambda s, _, site: s.transmitted(site)[0],
    "force": lambda s, _, site: s.transmitted(site)[1],
    "touch": lambda s, sensor, _: s.of_contacts[sensor],
    "contact": lambda s, sensor, _: s.of_contacts[sensor],
    "rangefinder": lambda s, sensor, _: s.ranges[sensor],
    "insidesite": lambda s, sensor, _: s.inside(sensor),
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
