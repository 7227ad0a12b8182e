"""The biped's generated walks, and the rules of its tasks."""

import mujoco
import numpy as np
import pytest

from mcpjax.tasks.biped import BipedHeading, walks
from tests.task.stepping import shipped

MODEL = BipedHeading().model
HOME = MODEL.key("home").qpos


def test_a_walk_goes_where_it_is_told():
    qpos = walks.walk(np.tile([1.0, 0.0, np.pi / 2], (121, 1)))
    speeds = walks.velocities(qpos)
    # Four seconds are a whole circle, and five whole strides.
    np.testing.assert_allclose(qpos[-1, :3], qpos[0, :3], atol=1e-6)
    assert np.hypot(*speeds[:, :2].T).mean() == pytest.approx(1, abs=0.02)
    np.testing.assert_allclose(speeds[:, 5], np.pi / 2)


@pytest.mark.parametrize("seed", range(4))
def test_in_every_frame_a_flat_foot_stands_still_on_the_floor(seed):
    data, soles, qpos = mujoco.MjData(MODEL), [], walks.random_walk(seed)
    for data.qpos in qpos:
        mujoco.mj_kinematics(MODEL, data)
        soles.append([data.site(name).xpos.copy() for name in BipedHeading.feet])
        assert data.body("left_foot").xmat[8] == pytest.approx(1)
    heights, moves = np.array(soles)[..., 2], np.linalg.norm(np.diff(soles, axis=0), axis=2)
    assert MODEL.body_mass.sum() == pytest.approx(42)
    assert np.abs(heights.min(axis=1)).max() < 1e-3 and moves.min(axis=1).max() < 1e-3
    assert heights.max(axis=0) == pytest.approx([0.09, 0.09], abs=0.005)
    assert (MODEL.jnt_range[1:, 0] < qpos[:, 7:]).all() and (
        qpos[:, 7:] < MODEL.jnt_range[1:, 1]
    ).all()


@pytest.mark.slow
def test_the_heading_reward_is_the_papers():
    task = shipped("biped-heading")
    after, outcome = task.step(task.start(angle=np.pi / 2))
    assert outcome.reward == pytest.approx(np.exp(-4 * (after.physics.qvel[1] - 1) ** 2), rel=1e-4)
    assert 0 < abs(after.extras["angle"] - np.pi / 2) < 0.15


@pytest.mark.slow
@pytest.mark.parametrize(
    ("ball", "target", "reward", "success"),
    [
        (1, 3, 0.0223 + 0.0607 + 0.1104 + 0.0677, 0),
        (1, 1.4, 1, 1),
        (3, 3, 0.0234 + 0.1104 + 0.5, 1),
    ],
)
def test_the_dribbling_reward_is_the_papers(ball, target, reward, success):
    task, qpos = shipped("biped-dribble"), [*HOME, ball, 0, 0, 1, 0, 0, 0]
    _, outcome = task.step(task.start(qpos=qpos, qvel=np.zeros(24), target=[target, 0]))
    assert (outcome.reward, outcome.metrics["success"]) == (
        pytest.approx(reward, abs=0.01),
        success,
    )


@pytest.mark.slow
def test_the_box_sticks_to_the_chest_weighs_on_it_and_is_left_at_the_target():
    task = shipped("biped-carry")

    def stepped(box, target):
        places = [[box, 0, 1.1], [box, 0, 0], [target, 0, 0]]
        start = task.start(qpos=HOME, qvel=np.zeros(18), mocap_pos=places, target=[target, 0])
        return task.step(start)[0]

    assert not stepped(0.35, 3).extras["held"] and not stepped(0.35, 3).applied.any()
    assert stepped(0.3, 3).applied[1] == pytest.approx([0, 0, -49.05, 0, 14.7, 0], abs=0.3)
    delivered, _ = task.step(stepped(0.3, 0.7))
    assert delivered.physics.mocap_pos[0] == pytest.approx([0.7, 0, 1.1])
    assert not delivered.applied.any()
    assert task.step(delivered)[1].reward == task.step(delivered)[1].metrics["success"] == 1
