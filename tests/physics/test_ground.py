"""The height of the ground, against MuJoCo's own rays."""

import mujoco
import numpy as np
import pytest

from mcpjax.errors import UsageError
from mcpjax.physics.ground import Ground

RANDOM = np.random.default_rng(0)
ROBOT = '<body pos="0 0 3"><freejoint/><geom size="1" group="1"/></body>'


def model_of(geoms, assets=""):
    return mujoco.MjModel.from_xml_string(
        f"<mujoco><asset>{assets}</asset><worldbody>{geoms}{ROBOT}</worldbody></mujoco>"
    )


def words(numbers):
    return " ".join(map(str, numbers))


def test_it_is_where_a_ray_from_above_hits_a_plane_a_field_or_a_box():
    heights = words(RANDOM.random(35))
    field = f'<hfield name="h" nrow="5" ncol="7" size="1.5 1 .6 .1" elevation="{heights}"/>'
    geoms = '<geom type="plane" size="0 0 1" euler="3 -4 0" pos="0 0 -.2"/>'
    geoms += '<geom type="hfield" hfield="h" pos=".4 -.3 -.1" euler="0 0 25"/>'
    geoms += '<geom type="box" size="3 3 .1" pos="0 0 2" contype="0" conaffinity="0" group="1"/>'
    for tilt in (0, 30) * 10:
        place, size = RANDOM.uniform(-2, 2, 3) * (1, 1, 0.1), RANDOM.uniform(0.1, 0.5, 3)
        turn = RANDOM.uniform(-1, 1, 3) * (tilt, tilt, 3 * tilt)
        geoms += (
            f'<geom type="box" pos="{words(place)}" size="{words(size)}" euler="{words(turn)}"/>'
        )
    model = model_of(geoms, field)
    data, points = mujoco.MjData(model), RANDOM.uniform(-3, 3, (40, 50, 2))
    mujoco.mj_kinematics(model, data)
    solid, down = np.uint8([1, 0, 0, 0, 0, 0]), (0.0, 0.0, -1.0)
    starts = [(*xy, 9.0) for xy in points.reshape(-1, 2)]
    depths = [mujoco.mj_ray(model, data, x, down, solid, 1, -1, None) for x in starts]
    found = Ground(model).height(np.float32(points))
    np.testing.assert_allclose(found, 9 - np.reshape(depths, (40, 50)), atol=2e-5)


@pytest.mark.parametrize(
    ("geoms", "message"),
    [('<geom name="post" type="cylinder" size="1 1"/>', "'post' is a cylinder"), ("", "a floor")],
)
def test_another_ground_is_refused(geoms, message):
    with pytest.raises(UsageError, match=message):
        Ground(model_of(geoms)).height(np.zeros(2))
