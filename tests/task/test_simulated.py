"""An engine steps a user's model without the sensors and the visuals that the task never uses."""

import jax
import numpy as np
import pytest

from mcpjax.physics.choice import lacking
from mcpjax.task import model as models
from mcpjax.task.model import sensor_slices
from tests.carts import XML, cart, made
from tests.task.stepping import first_step

pytestmark = pytest.mark.usefixtures("own_catalogue")
SENSORS = """<sensor><clock name="time"/><framelinvel name="speed" objtype="body" objname="cart"/>
    <jointvel name="late" joint="x" delay=".04" nsample="4"/><jointvel joint="x"/>"""
SENSING = XML.replace("<sensor>", SENSORS)
VISUAL = XML.replace(
    "<worldbody>",
    """<asset><mesh name="shell" vertex="0 0 0 .1 0 0 0 .1 0 0 0 .1"/></asset><worldbody>
    <geom type="mesh" mesh="shell" pos="-1 0 0" contype="0" conaffinity="0"/>
    <geom name="floor" type="plane" size="0 0 1" pos="0 0 -.099"/>""",
).replace("</body>", '<geom type="mesh" mesh="shell" contype="0" conaffinity="0"/></body>')


def stepped(task):
    return task.spaces.join(first_step(task)[2].obs)


def test_sensors_that_are_never_read_block_no_engine():
    task = made(cart(mjcf=SENSING), "vector")
    assert list(sensor_slices(task.simulation.engine.model)) == ["where"]
    assert lacking(task.simulation.engine.model) == []
    np.testing.assert_array_equal(stepped(task), stepped(made(cart(), "vector")))


def speed(state):
    return state.sensors["speed"][0]


@pytest.mark.parametrize(
    "method",
    [
        {"reward": lambda _, before, action, after: speed(before)},
        {"terminated": lambda _, s: jax.lax.cond(s.qpos[0] > 0, lambda: speed(s), lambda: 0.0)},
        {"truncated": lambda _, s: speed(s) > 1},
        {"cost": lambda _, s: speed(s)},
        {"actuate": lambda _, s, action: action - speed(s)},
        {"position": lambda _, s: s.sensors["speed"][:2]},
        {"update": lambda _, s, key: s.replace(qvel=s.sensors["speed"][:1])},
        {"log_metrics": lambda _, s: {"fast": speed(s)}},
        {"noise_scales": lambda _, s: {"speed": speed(s)}},
        {"draw_markers": lambda _, s: [{"type": "sphere", "pos": s.sensors["speed"]}]},
    ],
    ids=lambda method: next(iter(method)),
)
def test_a_sensor_that_any_method_reads_is_kept(method, monkeypatch):
    monkeypatch.setattr("mcpjax.task.built.read_starts", lambda *_: ())
    task = made(cart(mjcf=SENSING, **method))
    assert list(sensor_slices(task.simulation.engine.model)) == ["speed", "where"]


def test_a_task_that_takes_all_sensors_at_once_gets_them_all():
    task = made(cart(mjcf=SENSING, observe=lambda _, s: dict(s.sensors)))
    assert stepped(task).nonzero()[0].tolist() == [0, 1, 4, 5]


@pytest.mark.slow
def test_visual_geoms_are_left_out_and_their_mass_and_the_others_friction_stay(monkeypatch):
    def rougher(_, model, random):
        model.geom_friction[:, 0] *= random.uniform(0.1, 0.5, model.ngeom)

    name = cart(mjcf=VISUAL, randomize_model=rougher)
    task = made(name)
    assert (task.model.ngeom, task.simulation.engine.model.ngeom) == (4, 2)
    assert task.simulation.engine.model.nmesh == 0
    monkeypatch.setattr("mcpjax.task.model._reduced", lambda *_: None)
    np.testing.assert_allclose(stepped(task), stepped(made(name)), rtol=1e-6)


def test_a_rangefinder_still_sees_visual_geoms():
    xml = VISUAL.replace("</body>", '<site name="eye" pos="0 .01 .01" zaxis="-1 0 0"/></body>')
    xml = xml.replace("<sensor>", '<sensor><rangefinder name="ray" site="eye"/>')
    start = {"start": lambda _, s, key: s, "update": lambda _, s, key: s}
    methods = {"observe": lambda _, s: {"ray": s.sensors["ray"]}, "reward": lambda *_: 0.0}
    assert first_step(made(cart(mjcf=xml, **start, **methods)))[0]["ray"] == pytest.approx(
        0.92, abs=1e-3
    )


def test_a_large_model_is_compiled_again_only_after_a_change(monkeypatch, tmp_path):
    monkeypatch.setattr(models, "_LARGE_BYTES", 0)
    monkeypatch.setattr(models, "_LARGE", {})
    (part := tmp_path / "part.xml").write_text(XML)
    (tmp_path / "scene.xml").write_text('<mujoco><include file="part.xml"/></mujoco>')
    name = cart(mjcf=tmp_path / "scene.xml")
    assert made(name).model is made(name).model
    part.write_text(XML.replace('mass="1"', 'mass="2"'))
    assert made(name).model.body("cart").mass == 2
