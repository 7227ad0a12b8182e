"""The colliders that are written in lanes. Every other pair of shapes goes to MuJoCo C."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from mcpjax.physics.vector import collision_box as box
from mcpjax.physics.vector import collision_primitive as primitive
from mcpjax.physics.vector.collision_pairs import BOX, CAPSULE, PLANE, SPHERE
from mcpjax.physics.vector.collision_primitive import Touch, Unsure


class Collider(NamedTuple):
    function: Callable[..., Iterable[Touch | Unsure]]
    most: int
    """How many contacts it can give for one pair of geoms."""
    needs_context: bool = False
    """Whether the function takes a `Context` after the two shapes."""
    defers: bool = False
    """Whether it may yield `Unsure`, which a CUDA kernel cannot act on."""


COLLIDERS: dict[tuple[int, int], Collider] = {
    (PLANE, SPHERE): Collider(primitive.plane_sphere, 1),
    (PLANE, CAPSULE): Collider(primitive.plane_capsule, 2),
    (PLANE, BOX): Collider(primitive.plane_box, 4),
    (SPHERE, SPHERE): Collider(primitive.sphere_sphere, 1),
    (SPHERE, CAPSULE): Collider(primitive.sphere_capsule, 1),
    (SPHERE, BOX): Collider(box.sphere_box, 1),
    (CAPSULE, CAPSULE): Collider(primitive.capsule_capsule, 2),
    (CAPSULE, BOX): Collider(box.capsule_box, 2),
    (BOX, BOX): Collider(box.box_box, 12),
}
"""By the types of the two geoms."""


def needs_mujoco(types: tuple[int, int]) -> bool:
    """Return whether geoms of these types may need a call of MuJoCo C."""
    return types not in COLLIDERS or COLLIDERS[types].defers
