import jax
import mujoco
import numpy as np
import pytest

from mcpjax.physics.frames import Frames
from mcpjax.physics.model_info import model_digest

MODEL = mujoco.MjModel.from_xml_string("""<mujoco><worldbody>
  <site name="post" pos="1 2 3"/>
  <body mocap="true"><site name="flag" pos=".1 0 0"/></body>
  <body pos="0 0 1"><freejoint/><geom size=".1"/>
    <body pos=".3 0 0" euler="10 20 30"><joint type="ball" pos=".1 0 0"/><geom size=".1"/>
      <body pos="0 .3 0">
        <joint type="slide" axis="1 2 0"/><joint axis="0 1 1" pos="0 0 .1" ref="20"/>
        <geom size=".1"/><site name="tip" pos=".1 .2 .3" euler="0 40 0"/>
      </body>
    </body>
  </body>
</worldbody></mujoco>""")
SITES = (2, 0, 1)


def drawn(rows):
    shapes = (MODEL.nq,), (MODEL.nv,), (1, 3), (1, 4)
    random = np.random.default_rng(0)
    return [np.float32(random.normal(0, 3, (rows, *shape))) for shape in shapes]


@pytest.fixture
def frames():
    return Frames(MODEL, model_digest(MODEL))


@pytest.mark.parametrize("is_plain", [False, True])
def test_frames_are_mujocos(frames, is_plain):
    frames, states, data = frames.plain() if is_plain else frames, drawn(11), mujoco.MjData(MODEL)
    found = jax.jit(jax.vmap(lambda *state: frames.motions("site", SITES, *state)))(*states)
    for row, state in enumerate(zip(*states, strict=True)):
        data.qpos, data.qvel, data.mocap_pos, data.mocap_quat = state
        mujoco.mj_forward(MODEL, data)
        for place, site in enumerate(SITES):
            speeds, matrix = np.zeros(6), np.zeros(9)
            mujoco.mj_objectVelocity(MODEL, data, mujoco.mjtObj.mjOBJ_SITE, site, speeds, 0)
            pos, quat, linvel, angvel = (np.asarray(x, float)[row, place] for x in found)
            mujoco.mju_quat2Mat(matrix, quat)
            np.testing.assert_allclose(pos, data.site_xpos[site], atol=2e-5)
            np.testing.assert_allclose(matrix, data.site_xmat[site], atol=2e-5)
            np.testing.assert_allclose([*angvel, *linvel], speeds, atol=2e-4)


def test_all_requests_about_one_state_are_one_call(frames):
    def both(*state):
        return frames.motions("site", (2,), *state), frames.motions("body", (2, 3), *state)

    assert jax.jit(jax.vmap(both)).lower(*drawn(8)).compile().as_text().count("custom-call(") == 1


def test_a_task_can_differentiate_a_frame(frames):
    qpos, *others = (x[0] for x in drawn(1))

    def jacobian(frames):
        return jax.jit(jax.jacrev(lambda x: frames.motions("site", (2,), x, *others).pos))(qpos)

    found = jacobian(frames)
    assert np.abs(found).max() > 0.5
    np.testing.assert_allclose(found, jacobian(frames.plain()), atol=1e-5)
