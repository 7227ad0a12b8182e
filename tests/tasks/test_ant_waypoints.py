import numpy as np
import pytest

from tests.task.stepping import shipped


def step_towards(offset, reward, quaternion=(1, 0, 0, 0)):
    ant = shipped("ant-waypoints", reward=reward)
    # In the air, so that it flies at 2 m/s along +x for the whole step.
    qpos, qvel = [0, 0, 0.75, *quaternion] + [0] * 8, [2] + [0] * 13
    state, outcome = ant.step(ant.start(qpos=qpos, qvel=qvel, waypoint=offset))
    return state, outcome._replace(obs=ant.env.spaces.join(outcome.obs))


def test_waypoints_lie_all_around_within_the_range():
    state, obs = shipped("ant-waypoints", reward="dense").starts
    offset = state.extras["waypoint"] - state.physics.qpos[:, :2]
    np.testing.assert_allclose(obs["heading"] * obs["distance"], offset, atol=1e-5)
    assert 3 <= obs["distance"].min() < 3.1 and 5.9 < obs["distance"].max() <= 6
    assert np.abs(obs["heading"].mean(axis=0)).max() < 0.1


def test_an_ant_that_faces_north_sees_a_waypoint_in_the_east_on_its_right():
    _, outcome = step_towards((4.0, 0.0), "dense", quaternion=(0.5**0.5, 0, 0, 0.5**0.5))
    np.testing.assert_allclose(outcome.obs[27:], [1, 0, 3.9, 0, -1], atol=0.01)


def test_a_full_turn_leaves_the_observation_as_it_was():
    poses = ((0.6, 0, 0, 0.8), (-0.6, 0, 0, -0.8))
    one, other = (step_towards((4.0, 0.0), "dense", pose)[1].obs for pose in poses)
    np.testing.assert_allclose(one, other, atol=1e-5)
    np.testing.assert_allclose(other[1:5], poses[0], atol=0.02)


@pytest.mark.parametrize(
    ("offset", "reward", "expected"),
    [
        ((4.0, 0.0), "dense", 3),
        ((-4.0, 0.0), "dense", -1),
        ((1.05, 0.0), "dense", 4),
        pytest.param((4.0, 0.0), "sparse", 0, marks=pytest.mark.slow),
        pytest.param((1.05, 0.0), "sparse", 1, marks=pytest.mark.slow),
    ],
)
def test_the_reward(offset, reward, expected):
    state, outcome = step_towards(offset, reward)
    assert outcome.reward == pytest.approx(expected, abs=0.02)
    arrived = offset[0] == 1.05
    assert outcome.metrics["waypoints"] == arrived
    assert (state.extras["waypoint"] != np.float32(offset)).any() == arrived
    assert outcome.obs[29] >= 3, "after an arrival, the new waypoint is shown at once"
