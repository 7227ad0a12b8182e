"""Each collider of two convex shapes gives the contacts that MuJoCo C's gives."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from mcpjax.physics.vector.collision import box, primitive
from mcpjax.physics.vector.collision.mesh import plane_mesh
from tests.physics.vector.colliders import assert_same_contacts, placed, tilts, turns, two_geoms

PLANE = 'type="plane" size="1 1 1"'
SPHERE = 'type="sphere" size=".03"'
CAPSULE = 'type="capsule" size=".045 .075"'
CYLINDER = 'type="cylinder" size=".06 .04"'
PLATE = 'type="box" size=".09 .03 .008"'


def poses(count=1000, spread=0.08):
    """Poses at any angle, and poses in which the two geoms' axes are nearly in line."""
    random, right_angles = np.random.default_rng(0), Rotation.create_group("O").as_matrix()
    aligned = [tilts(random, count, x) @ random.choice(right_angles, count) for x in (1e-2, 2e-3)]
    mat = np.concatenate([turns(random, count), *aligned])
    return placed(random.uniform(-spread, spread, (len(mat), 3)), mat, random)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("collider", "first", "second"),
    [
        (primitive.plane_ellipsoid, PLANE, 'type="ellipsoid" size=".04 .02 .1"'),
        (primitive.plane_cylinder, PLANE, CYLINDER),
        (primitive.sphere_cylinder, SPHERE, CYLINDER),
        (primitive.capsule_capsule, CAPSULE, CAPSULE),
        (box.sphere_box, SPHERE, PLATE),
        (box.capsule_box, CAPSULE, PLATE),
        (box.box_box, 'type="box" size=".05 .04 .06"', PLATE),
    ],
)
def test_contacts_match_at_any_depth(collider, first, second):
    assert_same_contacts(collider, two_geoms(first, second), poses(), reach=0.002, share=0.998)


def test_an_upright_cylinder_stands_on_mujocos_triangle():
    pos, mat = np.array([[[0, 0, 0], [0, 0, 0.039]]]), np.array([[np.eye(3), np.eye(3)]])
    assert_same_contacts(primitive.plane_cylinder, two_geoms(PLANE, CYLINDER), (pos, mat))


def test_a_capsule_deep_in_the_edge_of_a_box():
    ends = np.array([[-0.091, -0.054, -0.003], [-0.159, -0.091, 0.126]])
    turn, _ = Rotation.align_vectors(ends[1] - ends[0], [0, 0, 1])
    pose = np.array([[ends.mean(axis=0), np.zeros(3)]]), np.array([[turn.as_matrix(), np.eye(3)]])
    assert_same_contacts(box.capsule_box, two_geoms(CAPSULE, PLATE), pose)


@pytest.mark.slow
@pytest.mark.parametrize("count", [4, 600])
def test_a_mesh_rests_on_the_same_vertices(count):
    """The larger one is an ellipsoid with flats cut into it, which are faces with many corners."""
    points = np.random.default_rng(0).normal(size=(count, 3))
    points = np.clip(points / np.linalg.norm(points, axis=1)[:, None], -0.6, 1) * [0.05, 0.03, 0.1]
    vertices = " ".join(map(str, points.flat))
    assets = f'<mesh name="a" builtin="sphere" params="1"/><mesh name="b" vertex="{vertices}"/>'
    model = two_geoms(PLANE, 'type="mesh" mesh="b"', assets)
    assert_same_contacts(plane_mesh, model, poses(), reach=0.002)
