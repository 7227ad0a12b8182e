"""The colliders of a height field give the contacts that MuJoCo C's gives."""

import mujoco
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from mcpjax.lanes.cpu import Processor
from mcpjax.lanes.values import where
from mcpjax.physics import agreement
from mcpjax.physics.vector.collision.hfield.colliders import (
    hfield_box,
    hfield_capsule,
    hfield_sphere,
    may_touch_hfield,
)
from mcpjax.physics.vector.collision.primitive import PairContext
from mcpjax.physics.vector.engine import VectorEngine
from mcpjax.physics.vector.support import unsupported
from tests.physics.vector.colliders import (
    assert_same_contacts,
    in_lanes,
    in_mujoco,
    on_shapes,
    placed,
    tilts,
    turns,
    two_geoms,
)
from tests.physics.vector.oracle import assert_agrees, beyond_their_ranges

ROWS, COLUMNS, HALF_X, HALF_Y = 11, 14, 0.5, 0.3


def terrain(geom, height=0.04, levels=1000):
    """A geom and the second of two fields. With few levels, the field has flats and terraces."""
    fields = f"""<hfield name="other" nrow="3" ncol="5" size="1 1 1 1"/>
        <hfield name="used" nrow="{ROWS}" ncol="{COLUMNS}" size="{HALF_X} {HALF_Y} {height} .1"/>"""
    model = two_geoms('type="hfield" hfield="used"', geom, fields)
    model.hfield_data = np.random.default_rng(0).integers(0, levels + 1, model.nhfielddata) / levels
    return model


def over(model, low, high, count=1500, mat=None, spread=1.03):
    """Poses with the centre so far above the surface. A spread over 1 passes the rim."""
    random, field = np.random.default_rng(1), model.hfield("used")
    xy = random.uniform(-spread, spread, (count, 2))
    cell, within = np.divmod(np.clip(xy / 2 + 0.5, 0, 0.999) * [COLUMNS - 1, ROWS - 1], 1)
    (column, row), (u, v) = cell.astype(int).T, within.T
    first, last = field.data[row, column], field.data[row + 1, column + 1]
    side = field.data[row + (v > u), column + (v <= u)]
    surface = first + np.maximum(u, v) * (side - first) + np.minimum(u, v) * (last - side)
    xy, z = xy * field.size[:2], surface * field.size[2] + random.uniform(low, high, count)
    return placed(np.column_stack([xy, z]), turns(random, count) if mat is None else mat, random)


@pytest.mark.parametrize(
    ("radius", "height", "levels", "reach"),
    [(0.023, 0.15, 1000, 0.0), (0.023, 0.005, 1, 0.0), (0.12, 0.04, 1000, 0.003)],
)
def test_a_sphere_has_the_same_contacts(radius, height, levels, reach):
    model = terrain(f'size="{radius}"', height, levels)
    assert_same_contacts(hfield_sphere, model, over(model, radius / 2, 1.2 * radius), reach)


def lying(count=1000):
    """Orientations with the x axis nearly upright, so that edges and faces lie on the field."""
    random = np.random.default_rng(2)
    headings = Rotation.from_euler("yz", [(np.pi / 2, x) for x in random.uniform(-3, 3, count)])
    return tilts(random, count, 0.05) @ headings.as_matrix()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("collider", "geom", "reach", "lowest"),
    [
        (hfield_capsule, 'type="capsule" size=".015 .08"', 0.002, 0.012),
        (hfield_box, 'type="box" size=".01 .03 .09"', 0.0, 0.004),
    ],
)
def test_a_foot_has_the_same_contacts(collider, geom, reach, lowest):
    model = terrain(geom, height=0.006)
    poses = over(model, lowest, 0.025, count=1000, mat=lying(), spread=0.8)
    assert_same_contacts(collider, model, poses, reach)


@pytest.mark.slow
def test_a_box_has_the_same_contacts_within_its_margin_and_without_multiccd():
    model = terrain('type="box" size=".04 .03 .05"')
    model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_MULTICCD)
    poses = over(model, 0.04, 0.08, count=2000, spread=0.8)
    # Where the shapes overlap, MuJoCo C's EPA finds points of the rounded box only roughly.
    apart = np.array([not len(rows) for rows in in_mujoco(model, poses)])
    assert_same_contacts(hfield_box, model, [x[apart] for x in poses], reach=0.005)


def test_a_buried_sphere_is_pushed_out_the_same_way():
    """Only depths and normals are compared, since MuJoCo C's positions are then rough."""
    model = terrain('size=".023"')
    poses = over(model, -0.06, 0.0, count=500, spread=0.75)
    both = zip(in_lanes(hfield_sphere, model, poses), in_mujoco(model, poses), strict=True)
    columns = [0, 4, 5, 6]
    agree = [
        a.shape == b.shape and np.allclose(a[:, columns], b[:, columns], atol=0.01) for a, b in both
    ]
    assert np.mean(agree) > 0.98


def test_a_sphere_that_is_nowhere_gives_finite_results():
    model = terrain('size=".023"')
    pos, mat = over(model, 0.0, 0.02, count=16)
    pos[:3, 1] = np.array([np.nan, np.inf, 1e30])[:, None]
    assert all(np.isfinite(rows).all() for rows in in_lanes(hfield_sphere, model, (pos, mat)))


def test_the_quick_test_misses_no_contact_and_rules_out_most_of_the_rest():
    def may_touch(m, field, box):
        return where(may_touch_hfield(field, box, 0.0, PairContext(m, 0.002, True)), 1.0, 0.0)

    model = terrain('type="box" size=".09 .03 .01"')
    poses = over(model, 0.0, 0.15)
    touches = np.array([len(rows) > 0 for rows in in_mujoco(model, poses, 0.002)])
    passed = on_shapes(may_touch, model, poses) > 0
    assert passed[touches].all()
    assert passed[~touches].mean() < 0.2


@pytest.mark.slow
def test_a_body_steps_on_a_field_in_the_code_of_one_gpu_thread():
    elevation = " ".join(map(str, np.random.default_rng(0).random(144)))
    model = mujoco.MjModel.from_xml_string(f"""
    <mujoco>
      <asset>
        <hfield name="a" nrow="12" ncol="12" size=".6 .6 .03 .5" elevation="{elevation}"/>
      </asset>
      <worldbody>
        <geom type="hfield" hfield="a" pos=".05 0 0" euler="0 0 30"/>
        <body pos="0 0 .06">
          <freejoint/><geom type="box" size=".08 .04 .04"/><geom pos=".15 .1 0" size=".04"/>
          <geom type="capsule" fromto="-.1 .1 0 0 .2 0" size=".04"/>
        </body>
      </worldbody>
    </mujoco>""")
    assert unsupported(model, on_cuda=True) == []

    def start(data, random):
        data.qpos[:2], data.qvel = random.uniform(-0.2, 0.2, 2), random.uniform(-0.5, 0.5, 6)

    cases = agreement.record(agreement.converged(model), 2, 256, 16, start, beyond_their_ranges)
    assert_agrees(model, cases, 2, engine=VectorEngine(model, 2, Processor("generic", "")))
