"""Pictures and replays of robots unlike the shipped ones."""

from pathlib import Path

import mujoco
import numpy as np
import pytest
from PIL import Image, ImageSequence

from mcpjax.api.gymnasium import SingleEnv
from mcpjax.reports.rendering.encoding import save_gif
from mcpjax.reports.rendering.replay import viewer_shapes
from mcpjax.reports.rendering.stage import Stage
from mcpjax.task.markers import MOST
from tests.carts import XML, cart


@pytest.mark.parametrize("seconds", [0.002, 0.015, 1 / 30, 0.333])
def test_a_gif_lasts_as_long_as_its_steps(seconds):
    save_gif(
        (Image.new("RGB", (8, 8), (i, 80 * (i % 3), 0)) for i in range(200)), Path("a.gif"), seconds
    )
    with Image.open("a.gif") as gif:
        delays = [frame.info["duration"] for frame in ImageSequence.Iterator(gif)]
    assert min(delays) >= 20 and sum(delays) == pytest.approx(200_000 * seconds, abs=5)


def test_a_replay_has_every_shape():
    model = mujoco.MjModel.from_xml_string("""<mujoco>
      <asset>
        <hfield name="hill" nrow="2" ncol="3" size="3 2 .5 .1" elevation="0 0 0 0 0 1"/>
        <material name="red" rgba="1 0 0 1"/>
      </asset>
      <worldbody><geom type="hfield" hfield="hill"/><geom size="1" group="3"/>
        <body name="a.b"><joint/><geom type="ellipsoid" size=".3 .2 .1" material="red"/></body>
      </worldbody></mujoco>""")
    (hill,), (egg,) = viewer_shapes(model).values()
    assert hill["vert"].max(axis=0).tolist() == [3, 2, 0.5] and len(hill["face"]) == 4
    assert (egg["rgba"].tolist(), egg["link_idx"]) == ([1, 0, 0, 1], 0)
    a, b, c = np.moveaxis(egg["vert"][egg["face"]], 1, 0)
    assert np.sum(a * np.cross(b, c)) / 6 == pytest.approx(4 / 3 * np.pi * 0.006, rel=0.03)


@pytest.mark.slow
def test_the_camera_follows_a_robot_upward(opengl, own_catalogue):
    xml = XML.replace('axis="1 0 0"', 'axis="0 0 1"').replace('mass="1"', 'mass="1" rgba="0 1 0 1"')
    with SingleEnv(cart(mjcf=xml, episode_steps=99), "rgb_array") as env:
        first = env.reset(seed=0)[0][0]
        assert [env.step([1])[0][0] for _ in range(20)][-1] > first + 3
        red, green, _ = np.moveaxis(env.render().astype(int), -1, 0)
    assert (green > red + 30).mean() > 0.02


def test_markers_stop_where_the_scene_is_full():
    stage = Stage(mujoco.MjModel.from_xml_string(XML), "follow")
    scene, sphere = mujoco.MjvScene(stage.model, 5), [2, *[1] * 13]
    stage.add_markers(scene, {"markers": [sphere] * 9})
    assert scene.ngeom == 5


@pytest.mark.slow
def test_the_last_of_the_most_markers_is_drawn(opengl, own_catalogue):
    def draw_markers(self, state):
        hidden = {"type": "box", "pos": np.full((MOST - 2, 3), -50)}
        from_data = {"type": "box", "pos": state.data["places"][state.step_count]}
        return [hidden, from_data, {"type": "sphere", "pos": [state.qpos[0], 0, 0], "size": 0.2}]

    name = cart(draw_markers=draw_markers, load_data=lambda *_: {"places": np.zeros((13, 3))})
    with SingleEnv(name, "rgb_array") as env:
        env.reset(seed=0)
        red, green, _ = np.moveaxis(env.render().astype(int), -1, 0)
    assert (red > 2 * green + 20).mean() > 0.05
