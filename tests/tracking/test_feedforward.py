import mujoco
import numpy as np
import pytest

from mcpjax.tracking.feedforward import joint_torques, servo_targets
from tests.tracking.robots import Crane, Walker


def test_the_targets_make_a_soft_servo_follow_a_swing_in_mujoco():
    model, times = Crane().model, np.arange(201)[:, None] * 0.01
    qpos, qvel = 0.5 * np.sin(3 * times), 1.5 * np.cos(3 * times)

    def error(targets):
        data = mujoco.MjData(model)
        data.qvel, errors = qvel[0], []
        for data.ctrl, wanted in zip(targets[1:], qpos[1:], strict=True):
            mujoco.mj_step(model, data)
            errors.append(abs(data.qpos - wanted))
        return np.mean(errors)

    assert error(servo_targets(qpos, qvel, model, 0.01)) < 0.02 < 0.2 < error(qpos)


def test_a_standing_robots_torques_are_those_that_mujoco_needs():
    model = Walker().model
    mujoco.mj_resetDataKeyframe(model, data := mujoco.MjData(model), 0)
    qpos, qvel = np.tile(data.qpos, (3, 1)), np.zeros((3, model.nv))
    data.ctrl = servo_targets(qpos, qvel, model, 0.02)[0]
    mujoco.mj_step(model, data, 120)
    torques = joint_torques(qpos, qvel, model, 0.02)[0]
    assert abs(torques[9]) > 15
    assert data.qpos[7:] == pytest.approx(qpos[0, 7:], abs=0.01)
    assert torques[6:] == pytest.approx(data.qfrc_actuator[6:], abs=2)
