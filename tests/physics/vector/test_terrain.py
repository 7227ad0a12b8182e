"""Thousands of static geoms, which a grid finds, against MuJoCo C."""

import copy
import functools

import jax
import mujoco
import numpy as np
import pytest

from mcpjax.physics import agreement
from mcpjax.physics.vector.collision.pairs import geom_pairs
from mcpjax.physics.vector.engine import VectorEngine
from mcpjax.physics.vector.model import Model
from tests.physics.vector.oracle import assert_agrees


@functools.cache
def rubble(boxes):
    """Boxes, posts and height fields on a vast slab, with one stray box far away."""
    random = np.random.default_rng(0)

    def geoms(count, shape):
        return "".join(
            f'<geom {shape} pos="{x} {y} 0" euler="{5 * x} {3 * y} {99 * x}" friction="{rough}"/>'
            for x, y, rough in random.uniform([-6, -6, 0.3], [6, 6, 1.2], (count, 3))
        )

    heights = " ".join(map(str, random.random(36)))
    return mujoco.MjModel.from_xml_string(f"""
    <mujoco>
      <asset>
        <hfield name="bumps" nrow="6" ncol="6" size=".5 .5 .1 .1" elevation="{heights}"/>
      </asset>
      <worldbody>
        <geom type="box" size="500 500 1" pos="0 0 -1"/>
        <geom type="box" size="1 1 1" pos="900 0 0"/>
        {geoms(boxes, 'type="box" size=".12 .08 .05"')}
        {geoms(200, 'type="cylinder" size=".05 .1" margin=".01"')}
        {geoms(20, 'type="hfield" hfield="bumps"')}
        <body name="ghost">{geoms(9, 'type="box" size="1 1 .3"')}</body>
        <body name="walker">
          <freejoint/><geom size=".06" friction=".2"/><site name="imu"/>
          <body name="leg" pos=".15 0 0">
            <joint axis="0 1 0"/>
            <geom type="capsule" fromto="0 0 0 .2 0 0" size=".03" friction=".2"/>
          </body>
        </body>
      </worldbody>
      <contact><exclude body1="ghost" body2="walker"/></contact>
      <sensor><accelerometer site="imu"/><contact body1="world" body2="leg"/></sensor>
    </mujoco>""")


def dropped(data, random):
    data.qpos[:3] = *random.uniform(-7, 7, 2), random.uniform(0.05, 0.12)
    data.qpos[3:7] = random.normal(size=4) * [1, 0.1, 0.1, 1]
    data.qvel = random.uniform(-1, 1, data.model.nv)


def test_the_pairs_do_not_grow_with_the_terrain():
    assert [len(geom_pairs(Model(rubble(count), {}))) for count in (30, 3000)] == [7, 7]


@pytest.mark.slow
def test_a_robot_anywhere_on_a_terrain_has_mujocos_contacts():
    cases = agreement.record(rubble(3000), 1, 512, 2, dropped)
    assert np.abs(cases.cfrc_ext).any(axis=(1, 2)).mean() > 0.7
    assert_agrees(rubble(3000), cases, 1, share=0.97)


def test_each_static_geom_keeps_a_friction_of_its_own_in_each_environment():
    model = copy.copy(rubble(30))
    model.geom_contype[model.geom_type != mujoco.mjtGeom.mjGEOM_BOX] = 0
    model.geom_conaffinity[:-2] = 0
    engine, other = VectorEngine(model, 1), copy.copy(model)
    other.geom_friction[:, 0] = np.random.default_rng(1).uniform(0.05, 2, model.ngeom)
    cases = agreement.record(other, 1, 256, 2, dropped)
    step = jax.jit(jax.vmap(engine.step, (0, 0, None)))

    def share_close(friction):
        after, _ = step(cases.before, cases.ctrl, {"geom_friction": np.float32(friction)})
        return np.mean(agreement.errors(after.qvel, cases.after.qvel) < 1e-3)

    assert share_close(other.geom_friction) > 0.99 and share_close(model.geom_friction) < 0.8
