import jax
import numpy as np
import pytest

from tests.task.stepping import changed, shipped

NORTH = (0.5**0.5, 0, 0, 0.5**0.5)


@pytest.fixture(scope="module")
def gather():
    return shipped("ant-gather", hazards=8)


@pytest.fixture(scope="module")
def maze():
    return shipped("ant-maze")


def dropped_at(state, place, quaternion=(1, 0, 0, 0), speed=(0, 0)):
    qpos = [*place, 0.75, *quaternion, 0, 1, 0, -1, 0, -1, 0, 1]
    return changed(state, qpos=qpos, qvel=[*speed] + [0] * 12)


def places(gather, layout):
    """Return where the apples, the bombs and then the hazards are."""
    data = jax.device_get(gather.env.context.arrays["data"])
    return np.float32(np.concatenate([data["items"][layout], data["hazards"][layout]], axis=-2))


def test_items_lie_on_distinct_even_points_and_hazards_between_them(gather):
    layouts = places(gather, gather.starts[0].extras["layout"])
    items, hazards = layouts[:, :16], layouts[:, 16:]
    assert len(np.unique(layouts, axis=0)) > 800
    assert np.unique(items).tolist() == list(range(-10, 10, 2))
    assert np.unique(hazards).tolist() == list(range(-9, 10, 2))
    assert np.linalg.norm(items, axis=2).min() == 2 and np.linalg.norm(hazards, axis=2).min() > 3
    assert all(len(np.unique(layout, axis=0)) == 24 for layout in layouts)


def test_an_item_counts_once_and_a_hazard_at_every_step(gather):
    view = jax.jit(gather.env.view)
    for index, reward, cost in [(3, 1, 0), (12, -1, 0), (20, 0, 1)]:
        place = places(gather, 0)[index]
        state, first = gather.step(dropped_at(gather.start(layout=0), place))
        state, second = gather.step(state)
        assert (first.reward, second.reward) == (reward, 0)
        assert first.metrics["cost"] == second.metrics["cost"] == cost
        *drawn_at, height = np.asarray(view(state, second.obs).markers)[index, 4:7]
        assert drawn_at == place.tolist() and (height < 0) == bool(reward), "it is under the floor"
        assert second.obs["time"] == pytest.approx(2 / 500)


@pytest.mark.parametrize(("facing", "sector"), [((1, 0, 0, 0), 5), (NORTH, 2)])
def test_the_sensor_turns_with_the_torso(gather, facing, sector):
    apples = places(gather, 0)[:8]
    index = np.abs(apples).max(axis=1).argmin()
    state = gather.start(layout=0, left=np.arange(16) == index)
    _, outcome = gather.step(dropped_at(state, apples[index] - (2.4, 0.7), facing))
    np.testing.assert_allclose(outcome.obs["apples"], 0.75 * np.eye(10)[sector], 0.01)
    assert not outcome.obs["bombs"].any()


def test_gather_has_a_cost_only_with_hazards(gather):
    plain = shipped("ant-gather").env
    assert plain.spaces.obs_size == 50 and not plain.config.has_cost and gather.env.config.has_cost
    assert "cost" not in plain.reductions


def test_the_maze_starts_and_ends_at_its_tips(maze):
    _, obs = maze.starts
    start, goal = obs["place"], obs["place"] + obs["goal"]
    np.testing.assert_allclose([start.min(0), start.max(0)], [(-1, -1), (1, 1)], atol=0.05)
    np.testing.assert_allclose([goal.min(0), goal.max(0)], [(-1, 7), (1, 9)], atol=0.05)


@pytest.mark.parametrize(("away", "arrives"), [(0.45, True), (0.55, False)])
def test_only_arrival_is_rewarded(maze, away, arrives):
    _, outcome = maze.step(dropped_at(maze.start(goal=[0, 8]), (away, 8)))
    assert outcome.reward == outcome.terminated == outcome.metrics["success"] == arrives


@pytest.mark.parametrize(("x", "passes"), [(0, False), (8, True)])
def test_the_inner_wall_stops_a_thrown_ant_and_the_bend_does_not(maze, x, passes):
    state = dropped_at(maze.start(), (x, 0.5), speed=(0, 10))
    for _ in range(5):
        state, _ = maze.step(state)
    assert (state.physics.qpos[1] > 2) == passes
