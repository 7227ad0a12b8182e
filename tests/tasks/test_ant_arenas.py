import jax
import jax.numpy as jnp
import numpy as np
import pytest

from mcpjax.config.catalogue import AntGatherConfig, AntMazeConfig
from mcpjax.tasks.ant_arenas import AntGather
from mcpjax.tasks.ant_arenas import AntMaze

KEY = jax.random.key(0)
NORTH = (0.5**0.5, 0, 0, 0.5**0.5)


@pytest.fixture(scope="module")
def gather():
    return AntGather(AntGatherConfig(hazards=8), "native")


@pytest.fixture(scope="module")
def maze():
    return AntMaze(AntMazeConfig(), "native")


def dropped_at(state, place, quaternion=(1, 0, 0, 0), speed=(0, 0)):
    qpos = jnp.array([*place, 0.75, *quaternion, 0, 1, 0, -1, 0, -1, 0, 1], jnp.float32)
    qvel = jnp.zeros(14).at[:2].set(jnp.float32(speed))
    return state._replace(physics=state.physics._replace(qpos=qpos, qvel=qvel))


def step(task, state):
    return jax.jit(task.step)(state, jnp.zeros(8), KEY)


def markers(task, state):
    return np.asarray(task.view(state).physics.mocap_pos)


def seen(task, obs, name):
    group = next(group for group in task.spaces.groups if group.name == name)
    return np.asarray(obs)[task.spaces.columns(group)]


def test_items_lie_on_distinct_even_points_and_hazards_between_them(gather):
    states, _ = jax.vmap(gather.reset)(jax.random.split(KEY, 200))
    places = np.asarray(jax.vmap(gather.view)(states).physics.mocap_pos[..., :2])
    items, hazards = places[:, :16], places[:, 16:]
    assert np.unique(items).tolist() == list(range(-10, 10, 2))
    assert np.unique(hazards).tolist() == list(range(-9, 10, 2))
    assert np.linalg.norm(items, axis=2).min() == 2 and np.linalg.norm(hazards, axis=2).min() > 3
    assert all(len(np.unique(layout, axis=0)) == 24 for layout in places)


@pytest.mark.parametrize(("index", "reward", "cost"), [(3, 1, 0), (12, -1, 0), (20, 0, 1)])
def test_an_item_counts_once_and_a_hazard_at_every_step(gather, index, reward, cost):
    state, _ = gather.reset(KEY)
    state, first = step(gather, dropped_at(state, markers(gather, state)[index, :2]))
    state, second = step(gather, state)
    assert (first.reward, second.reward) == (reward, 0)
    assert first.metrics["cost"] == second.metrics["cost"] == cost
    assert (markers(gather, state)[index, 2] < 0) == bool(reward), "it is no longer drawn"
    assert seen(gather, second.obs, "time") == pytest.approx(2 / 500)


@pytest.mark.parametrize(("facing", "sector"), [((1, 0, 0, 0), 5), (NORTH, 2)])
def test_the_sensor_turns_with_the_torso(gather, facing, sector):
    state, _ = gather.reset(KEY)
    apples = markers(gather, state)[:8, :2]
    index = np.abs(apples).max(axis=1).argmin()
    state = state._replace(left=jnp.arange(16) == index)
    _, outcome = step(gather, dropped_at(state, apples[index] - (2.4, 0.7), facing))
    np.testing.assert_allclose(seen(gather, outcome.obs, "apples"), 0.75 * np.eye(10)[sector], 0.01)
    assert not seen(gather, outcome.obs, "bombs").any()


def test_gather_has_a_cost_only_with_hazards():
    plain = AntGather(AntGatherConfig(), "native")
    assert plain.spaces.obs_size == 50 and not AntGatherConfig().has_cost
    assert "cost" not in step(plain, plain.reset(KEY)[0])[1].metrics


def test_the_maze_starts_and_ends_at_its_tips(maze):
    _, obs = jax.vmap(maze.reset)(jax.random.split(KEY, 300))
    start, goal = obs[:, 27:29], obs[:, 27:29] + obs[:, 29:]
    np.testing.assert_allclose([start.min(0), start.max(0)], [(-1, -1), (1, 1)], atol=0.05)
    np.testing.assert_allclose([goal.min(0), goal.max(0)], [(-1, 7), (1, 9)], atol=0.05)


@pytest.mark.parametrize(("away", "arrives"), [(0.45, True), (0.55, False)])
def test_only_arrival_is_rewarded(maze, away, arrives):
    state = maze.reset(KEY)[0]._replace(goal=jnp.array([0.0, 8.0]))
    _, outcome = step(maze, dropped_at(state, (away, 8)))
    assert outcome.reward == outcome.terminated == outcome.metrics["success"] == arrives


@pytest.mark.parametrize(("x", "passes"), [(0, False), (8, True)])
def test_the_inner_wall_stops_a_thrown_ant_and_the_bend_does_not(maze, x, passes):
    state = dropped_at(maze.reset(KEY)[0], (x, 0.5), speed=(0, 10))
    for _ in range(5):
        state, _ = step(maze, state)
    assert (maze.locate(state)[1] > 2) == passes
