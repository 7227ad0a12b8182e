import numpy as np
import pytest

from tests.task.stepping import changed, shipped


def step(position, action, zones="small"):
    dot, goal = shipped("navigation", zones=zones), {"mocap_pos": [[0.45, 0.45, 0]]}
    return dot.step(dot.start(qpos=position, goal=[1, 0, 0, 0], **goal), action)[1]


def test_the_reward_is_the_distance_and_ten_for_a_zone():
    outcome = step([0.05, 0.0], [0.1, 0.05])
    assert (outcome.reward, outcome.terminated) == (pytest.approx(-0.5), False)
    np.testing.assert_allclose(outcome.obs["position"], [0.15, 0.05])
    assert outcome.obs["goal"].tolist() == [1, 0, 0, 0]
    assert step([0.05, 0.0], [0.1, 0.06], "large").reward == pytest.approx(-10.492, abs=1e-3)


def test_an_episode_ends_at_the_goal_and_reports_its_last_distance():
    assert step([0.4, 0.4], [0.045, 0.045]).terminated
    assert shipped("navigation", zones="small").env.reductions["final_distance"] == "final"
    assert step([0.05, 0.0], [0.1, 0.05]).metrics["final_distance"] == pytest.approx(0.5)


def test_a_step_has_a_cost_just_if_a_point_along_it_is_in_a_zone():
    random = np.random.default_rng(0)
    starts, moves = random.uniform(-0.4, 0.4, (2000, 2)), random.uniform(-0.1, 0.1, (2000, 2))
    moves[:100] = 0
    along = np.abs(starts + np.linspace(0, 1, 2000)[:, None, None] * moves)
    inside = ((along > 0.2) & (along < 0.3)).all(axis=-1)
    assert (inside.any(axis=0) & ~inside[0] & ~inside[-1]).sum() > 10
    dot = shipped("navigation", zones="small")
    state = dot.start()
    costs = [
        dot.step(changed(state, qpos=x), move)[1].metrics["cost"]
        for x, move in zip(starts, moves, strict=True)
    ]
    np.testing.assert_array_equal(costs, inside.any(axis=0))
