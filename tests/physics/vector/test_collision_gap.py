"""The search for a plane between two geoms loses no contact, and rules out the rest."""

import numpy as np
import pytest

from mcpjax.lanes.control import loop
from mcpjax.lanes.memory import Variable
from mcpjax.lanes.values import minimum, where
from mcpjax.physics.vector.collision.gap import Gaps, Solid
from tests.physics.vector.colliders import in_mujoco, on_shapes, placed, turns, two_geoms

MESHES = """<mesh name="round" builtin="sphere" params="2" scale=".03 .05 .08"/>
    <mesh name="cone" builtin="cone" params="9 .3" scale=".06 .04 .03"/>"""
REACH = 0.001


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ('type="mesh" mesh="round"', 'type="mesh" mesh="cone"'),
        ('type="capsule" size=".02 .07"', 'type="cylinder" size=".06 .02"'),
        ('type="ellipsoid" size=".02 .07 .04"', 'type="box" size=".06 .02 .05"'),
    ],
)
def test_only_geoms_that_touch_or_nearly_do_are_left(first, second):
    def may_touch(m, a, b):
        """The search runs often enough to forget whatever its memory held at first."""
        gaps, always, solids = Gaps(m, 1), Variable(1.0), (Solid.of(m, 0), Solid.of(m, 1))
        for _ in loop(8):
            passes = gaps.may_touch(0, (a, b), solids, REACH, True)
            always.set(minimum(always.get(), where(passes, 1.0, 0.0)))
        return always.get()

    model, random = two_geoms(first, second, MESHES), np.random.default_rng(0)
    poses = placed(random.uniform(-0.1, 0.1, (2000, 3)), turns(random, 2000), random)
    touches, is_close = (
        np.array([len(rows) > 0 for rows in in_mujoco(model, poses, reach)])
        for reach in (REACH, REACH + 2e-4)
    )
    passed = on_shapes(may_touch, model, poses) > 0
    assert 0.1 < touches.mean() < 0.9
    assert passed[touches].all()
    assert not passed[~is_close].any()
