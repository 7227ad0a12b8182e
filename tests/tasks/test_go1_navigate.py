import numpy as np
import pytest

from tests.task.stepping import shipped

pytestmark = pytest.mark.slow


def placed(task, xy, speed=0.0):
    """Return a start of layout 0 in which the robot faces along x."""
    start, pillars = task.start(), task.env.context.arrays["data"]["pillars"][0]
    qpos, qvel = [*xy, 0.29, 1, 0, 0, 0, *start.physics.qpos[7:]], speed * np.eye(18)[0]
    return task.start(layout=0, qpos=qpos, qvel=qvel, mocap_pos=np.pad(pillars, ((0, 0), (0, 1))))


def test_only_the_goal_is_rewarded_and_only_a_zone_costs():
    task = shipped("go1-navigate")
    data = task.env.context.arrays["data"]
    places = data["start"][0], data["goal"][0], data["zones"][0, 3]
    outcomes = [task.step(placed(task, xy))[1] for xy in places]
    found = [(x.reward, x.terminated, x.metrics["cost"]) for x in outcomes]
    assert found == [(0, False, 0), (1, True, 0), (0, False, 1)]


def test_a_pillar_stops_the_robot_and_the_lidar_sees_it_ahead():
    task = shipped("go1-navigate", noise=0)
    pillar = np.array(task.env.context.arrays["data"]["pillars"][0, 0])
    state = placed(task, pillar - (0.56, 0.01), speed=1.5)
    for _ in range(5):
        state, outcome = task.step(state)
    assert state.physics.qpos[0] < pillar[0] - 0.5
    assert outcome.obs["pillars"][0] == pytest.approx(1 - 0.55 / 2.5, abs=0.03)
