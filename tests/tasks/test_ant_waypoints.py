import jax
import jax.numpy as jnp
import numpy as np
import pytest

from mcpjax.config.catalogue import AntWaypointsConfig
from mcpjax.tasks.ant import AntWaypoints

KEY = jax.random.key(0)


def step_towards(offset, reward, quaternion=(1, 0, 0, 0)):
    task = AntWaypoints(AntWaypointsConfig(reward=reward), "native")
    state, _ = task.reset(KEY)
    # In the air, so that it flies at 2 m/s along +x for the whole step.
    qvel = jnp.zeros(14).at[0].set(2)
    qpos = jnp.float32(task.model.qpos0).at[3:7].set(jnp.array(quaternion))
    physics = state.physics._replace(qpos=qpos, qvel=qvel)
    state = state._replace(physics=physics, waypoint=jnp.array(offset))
    return jax.jit(task.step)(state, jnp.zeros(8), KEY)


def test_waypoints_lie_all_around_within_the_range():
    task = AntWaypoints(AntWaypointsConfig(waypoint_distance=(3, 6)), "native")
    state, obs = jax.vmap(task.reset)(jax.random.split(KEY, 500))
    offset = state.waypoint - state.physics.qpos[:, :2]
    np.testing.assert_allclose(obs[:, 27:29] * obs[:, 29:30], offset, atol=1e-5)
    assert 3 <= obs[:, 29].min() < 3.1 and 5.9 < obs[:, 29].max() <= 6
    assert np.abs(obs[:, 27:29].mean(axis=0)).max() < 0.1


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
        ((4.0, 0.0), "sparse", 0),
        ((1.05, 0.0), "sparse", 1),
    ],
)
def test_the_reward(offset, reward, expected):
    state, outcome = step_towards(offset, reward)
    assert outcome.reward == pytest.approx(expected, abs=0.02)
    arrived = offset[0] == 1.05
    assert outcome.metrics["waypoints"] == arrived
    assert (state.waypoint != jnp.array(offset)).any() == arrived
    assert outcome.obs[29] >= 3, "after an arrival, the new waypoint is shown at once"
