"""Friction cones, stiff contacts and the shapes that MuJoCo C collides for us, against it."""

import jax
import mujoco
import numpy as np
import pytest

from mcpjax.physics import agreement
from mcpjax.physics.engine import initial_physics
from mcpjax.physics.vector.collision import contact_list
from mcpjax.physics.vector.engine import VectorEngine
from mcpjax.physics.vector.solver import solve
from tests.physics.vector.oracle import check_xml, shake

LUMP = '<mesh name="lump" vertex="-.1 -.1 -.1  .1 -.1 -.1  .1 .1 -.08  -.1 .1 -.1  0 0 .1"/>'


def heap(geoms, option="", rest=""):
    """A free body for each geom, all close together above a floor."""
    bodies = "".join(
        f'<body pos="{0.17 * (i % 2)} {0.16 * (i // 2)} .1"><freejoint/><geom name="g{i}" {geom}/>'
        f'<site name="s{i}"/></body>'
        for i, geom in enumerate(geoms)
    )
    return f"""
    <mujoco>
      <option {option}/><asset>{LUMP}</asset>
      <worldbody><geom name="floor" type="plane" size="0 0 1" condim="1"/>{bodies}</worldbody>
      <sensor><accelerometer site="s0"/></sensor>{rest}
    </mujoco>"""


def tumbled(data, random):
    data.qvel = random.uniform(-1, 1, data.model.nv) * np.tile([1, 1, 1, 9, 9, 9], data.model.njnt)
    for body in data.qpos.reshape(-1, 7):
        body[:3], body[3:] = body[:3] + random.uniform(-0.02, 0.02, 3), random.normal(size=4)


def stepped(model, *arguments):
    return jax.device_get(jax.jit(jax.vmap(VectorEngine(model, 1).step))(*arguments))


def at_rest(model, count=1):
    physics = jax.tree.map(lambda x: np.repeat(x[None], count, 0), initial_physics(model))
    return jax.tree.map(np.array, physics), np.zeros((count, model.nu), np.float32)


@pytest.mark.slow
@pytest.mark.parametrize("option", ['impratio="3"', 'cone="elliptic" impratio="20"'])
def test_every_condim_slides_spins_and_rolls(option):
    geoms = [f'size=".1" condim="{dim}" friction=".7 .03 .02"' for dim in (1, 3, 4, 6)]
    pair = """<contact><pair geom1="g0" geom2="g3" condim="6" friction=".3 .9 .02 .01 .04"
              solreffriction=".05 1" margin=".05"/></contact>"""
    cases = check_xml(heap(geoms, option, pair), start=tumbled, share=0.99)
    assert np.abs(cases.cfrc_ext[:, 1:]).any(axis=2).mean(axis=0).min() > 0.15


def test_general_shapes_get_mujocos_own_contacts_in_each_lane():
    geoms = ['type="cylinder" size=".09 .08"', 'type="ellipsoid" size=".12 .1 .08" margin=".01"']
    geoms += ['type="mesh" mesh="lump"', 'type="capsule" size=".07 .06"']
    xml = heap(geoms, rest='<sensor><contact subtree1="world" geom2="g1"/></sensor>')
    cases = check_xml(xml, substeps=1, episode_steps=2, start=tumbled, share=0.96)
    assert cases.sensordata[:, -1].mean() > 1
    model, order = mujoco.MjModel.from_xml_string(xml), np.random.default_rng(0).permutation(99)
    together = stepped(model, cases.before, cases.ctrl)[0].qvel
    shuffled = stepped(model, *jax.tree.map(lambda x: x[order], (cases.before, cases.ctrl)))[0].qvel
    assert shuffled.tobytes() == together[order].tobytes()


def stiff_foot(cone):
    """A light leg on a heavy body, whose foot is 10^6 times as stiff as the leg is heavy."""
    return f"""
    <mujoco>
      <option impratio="100" cone="{cone}"/>
      <worldbody>
        <geom type="plane" size="0 0 1"/>
        <body pos="0 0 .57">
          <freejoint/><geom size=".2" mass="30" contype="0" conaffinity="0"/>
          <body pos=".3 .3 -.3">
            <joint axis="1 0 0"/><joint axis="0 1 0"/><joint axis="0 0 1"/>
            <inertial pos="0 0 -.1" mass=".4" diaginertia=".01 .01 .001"/>
            <geom size=".03" pos=".02 .04 -.28" priority="1" solimp=".02 1 .03"/>
          </body>
        </body>
      </worldbody>
    </mujoco>"""


def nudged(data, random):
    data.qvel = random.uniform(-0.5, 0.5, data.model.nv)


@pytest.mark.slow
@pytest.mark.parametrize("cone", ["pyramidal", "elliptic"])
def test_a_contact_too_stiff_for_float32_is_solved(cone):
    check_xml(stiff_foot(cone), substeps=1, episode_steps=4, start=nudged, share=1)


@pytest.mark.slow
def test_a_solve_that_is_cut_short_is_flagged(monkeypatch):
    model = mujoco.MjModel.from_xml_string(heap(['size=".11"'] * 2, 'cone="elliptic"'))
    cases = agreement.record(model, 1, 64, 4, shake)
    assert not stepped(model, cases.before, cases.ctrl)[1].unconverged.any()
    monkeypatch.setattr("mcpjax.physics.vector.engine._KERNELS", {})
    monkeypatch.setattr(solve, "MAX_ITERATIONS", 1)
    monkeypatch.setattr(solve, "MAX_PRECISE_ITERATIONS", 1)
    after, readings = stepped(model, cases.before, cases.ctrl)
    wrong = agreement.errors(after.qvel, cases.after.qvel) > 1e-3
    assert wrong.any() and readings.unconverged[wrong].all() and not readings.unconverged.all()


@pytest.mark.slow
def test_more_contacts_than_there_is_room_for_end_that_lane_alone(monkeypatch):
    monkeypatch.setattr(contact_list, "MAX_CONTACTS", 5)
    model = mujoco.MjModel.from_xml_string(heap(['type="box" size=".05 .05 .101"'] * 2))
    physics, ctrl = at_rest(model, 3)
    physics.qpos[[0, 2], 2] = 1
    after, readings = stepped(model, physics, ctrl)
    assert readings.overflowed.tolist() == readings.diverged.tolist() == [False, True, False]
    mujoco.mj_step(model, data := mujoco.MjData(model))
    np.testing.assert_allclose(after.qvel[0, 6:], data.qvel[6:], atol=1e-5)
