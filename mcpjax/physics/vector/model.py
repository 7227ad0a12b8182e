"""The model as the traced step reads it."""

import functools
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import mujoco
import numpy as np

from mcpjax.lanes.values import Scalars
from mcpjax.physics.engine import Patch
from mcpjax.physics.vector.algebra import IDENTITY, Frame, quat_to_mat

FREE, BALL, SLIDE, HINGE = (
    int(getattr(mujoco.mjtJoint, f"mjJNT_{name}")) for name in ("FREE", "BALL", "SLIDE", "HINGE")
)
_ROUNDING = 1e-12


class Model:
    """`mjModel`'s fields under their own names, holding Python's numbers or traced ones.

    A link is a body with joints, together with the jointless bodies that are welded to it. The
    dynamics are those of links, so a welded body costs nothing.
    """

    def __init__(self, source: mujoco.MjModel, overrides: Mapping[str, Any]) -> None:
        self.source, self.timestep = source, float(source.opt.timestep)
        self.xfrc_applied = np.full((source.nbody, 6), 0.0, object)
        for name, given in overrides.items():
            if isinstance(given, Patch):
                getattr(self, name).flat[list(given.places)] = given.values
            else:
                vars(self)[name] = given
        self.links = [body for body in range(source.nbody) if source.body_dofnum[body]]
        self.gravity = source.opt.gravity.astype(object) * self.has("gravity")
        # MuJoCo skips every passive force once both springs and dampers are off.
        self.has_passive = self.has("spring") or self.has("damper")

    def __getattr__(self, name: str) -> Any:
        field = getattr(self.source, name)
        vars(self)[name] = field.astype(object) if isinstance(field, np.ndarray) else field
        return vars(self)[name]

    def has(self, feature: str) -> bool:
        """Whether the model's flags leave it on."""
        bit = getattr(mujoco.mjtDisableBit, f"mjDSBL_{feature.upper()}")
        return not self.source.opt.disableflags & int(bit)

    def link(self, body: int) -> int:
        """That which the body is part of. 0 for a body that no joint moves."""
        return self.body_weldid[body] if self.body_dofnum[self.body_weldid[body]] else 0

    def parent_link(self, link: int) -> int:
        return self.link(self.body_parentid[link])

    def joints(self, body: int) -> range:
        return range(self.body_jntadr[body], self.body_jntadr[body] + self.body_jntnum[body])

    def body_dofs(self, body: int) -> range:
        return range(self.body_dofadr[body], self.body_dofadr[body] + self.body_dofnum[body])

    def joint_dofs(self, joint: int) -> range:
        first = self.jnt_dofadr[joint]
        return range(first, first + {FREE: 6, BALL: 3}.get(self.jnt_type[joint], 1))

    def dof_groups(self, body: int) -> Iterator[range]:
        """Yield the body's degrees of freedom in order. A rotation's three axes turn together."""
        for joint in self.joints(body):
            size = 3 if self.jnt_type[joint] in (FREE, BALL) else 1
            yield from (range(first, first + size) for first in self.joint_dofs(joint)[::size])

    def joint_qpos(self, joint: int) -> slice:
        first = self.jnt_qposadr[joint]
        return slice(first, first + {FREE: 7, BALL: 4}.get(self.jnt_type[joint], 1))

    def chain(self, body: int) -> list[int]:
        """The degrees of freedom that move the body, from the root's on."""
        link = self.link(body)
        return [*self.chain(self.body_parentid[link]), *self.body_dofs(link)] if link else []

    def on_one_chain(self, dofs: Collection[int]) -> bool:
        """Return whether all of these degrees of freedom move one body."""
        return not len(dofs) or set(dofs) <= set(self.chain(self.dof_bodyid[max(dofs)]))

    def tendon_dofs(self, tendon: int) -> list[int]:
        """Return the columns that MuJoCo keeps in the tendon's Jacobian."""
        return list(self.ten_J_colind[self.ten_J_rowadr[tendon] :][: self.ten_J_rownnz[tendon]])

    def subtree(self, root: int) -> list[int]:
        bodies = [root]
        for body in range(root + 1, self.nbody):
            if self.body_parentid[body] in bodies:
                bodies.append(body)
        return bodies

    @functools.cached_property
    def mounts(self) -> list[Frame]:
        """Each body's frame before its joints move it, in that of its parent's weld."""
        mounts = [IDENTITY]
        for body in range(1, self.nbody):
            parent = self.body_parentid[body]
            base = IDENTITY if self.body_weldid[parent] == parent else mounts[parent]
            mounts.append(_placed(base, self.body_pos[body], self.body_quat[body]))
        return mounts

    def in_weld(self, body: int, pos: Scalars, quat: Scalars) -> Frame:
        """A frame that is given in the body's, in that of the body it is welded to."""
        return _placed(IDENTITY if self.body_weldid[body] == body else self.mounts[body], pos, quat)


def _placed(base: Frame, pos: Scalars, quat: Scalars) -> Frame:
    """Rounding errors are taken out, so that a right angle's zeros and ones fold away."""

    def tidy(x: Any) -> Any:
        return (
            float(round(x)) if isinstance(x, int | float) and abs(x - round(x)) < _ROUNDING else x
        )

    return Frame(*map(np.frompyfunc(tidy, 1, 1), base.then(Frame(pos, quat_to_mat(quat)))))
