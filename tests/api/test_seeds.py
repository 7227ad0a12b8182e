"""One random seed gives the same episode, whichever function plays it."""

import re

import jax
import numpy as np
import pytest

import mcpjax
from mcpjax.api.gymnasium import SingleEnv, VectorEnv
from tests import probes
from tests.carts import Cart
from tests.reports.replays import scene_of

SEED, STEPS = 7, 4


class Gusty(Cart):
    """Its starts and its steps are both random."""

    episode_steps = STEPS

    def start(self, state, key):
        state = super().start(state, key)
        return state.replace(extras=state.extras | {"start": state.qpos[0]})

    def update(self, state, key):
        return state.replace(qvel=state.qvel + jax.random.normal(key, (1,)))

    def log_metrics(self, state):
        return {"start": state.extras["start"]}

    def draw_markers(self, state):
        x, later = state.qpos[0], state.step_count > 0
        return [
            {"type": "sphere", "pos": [x, 0, 1], "size": 0.1, "rgba": [0, 1, 0, 1]},
            {"type": "cylinder", "fromto": [0, 0, 0, 0, 2, 0], "size": 0.3},
            {"type": "arrow", "fromto": [0, 0, 0, 0, 0, 4 * later]},
        ]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    settings = {"task": {"name": Gusty, "episode_steps": STEPS}, "engine": "native"}
    return probes.train(tmp_path_factory.mktemp("gusty"), steps=probes.UPDATE, **settings)


@pytest.fixture(scope="module")
def episode(run):
    return mcpjax.rollout(run, seed=SEED)[0]


@pytest.fixture(scope="module")
def replay(run, tmp_path_factory):
    video = mcpjax.render(run, tmp_path_factory.mktemp("replay") / "cart.html", seed=SEED)
    return scene_of(video.data.decode())


def test_an_evaluation(run, episode):
    scores = mcpjax.evaluate(run, episodes=1, seed=SEED)
    assert scores["return_mean"] == pytest.approx(episode.reward.sum(), rel=1e-5)
    assert scores["start_mean"] == pytest.approx(episode.qpos[0, 0])


@pytest.mark.slow
def test_a_replay(replay, episode):
    cart = [pose["pos"][0][0] for pose in replay["states"]["x"]]
    np.testing.assert_allclose(cart, episode.qpos[:, 0], atol=1e-4)


@pytest.mark.slow
def test_a_replay_has_the_markers_as_braxs_viewer_reads_them(replay, episode):
    _, (ball,), (rod,), (arrow,) = replay["geoms"].values()
    pos, rot = (np.array([x[key] for x in replay["states"]["x"]]) for key in ("pos", "rot"))
    assert [x["name"] for x in (ball, rod, arrow)] == ["Sphere", "Cylinder", "Capsule"]
    assert (ball["size"][0], ball["rgba"]) == (pytest.approx(0.1), [0, 1, 0, 1])
    np.testing.assert_allclose(pos[:, ball["link_idx"], 0], episode.qpos[:, 0], atol=1e-4)
    # A size is a radius and a half-length along z, and a quaternion begins with w.
    np.testing.assert_allclose([*rod["size"], *pos[0, rod["link_idx"]]], [0.3, 1, 0, 0, 1, 0])
    np.testing.assert_allclose(rot[0, rod["link_idx"]], [0.7071, -0.7071, 0, 0])
    heights = pos[:, arrow["link_idx"], 2]
    assert heights[0] < -100 and heights[1] == arrow["size"][1] == 2, "hidden at a length of 0"


@pytest.mark.slow
def test_the_checker_starts_as_seed_0_does(run):
    starts = [x.qpos[0, 0] for x in mcpjax.rollout(run, episodes=16, steps=1, seed=0)]
    printed = re.search(r"start +(\S+)", mcpjax.check_task(Gusty, engine="native"))[1]
    assert printed == f"{np.mean(starts):.3g}"


def test_env_and_gymnasium_and_the_episodes_that_follow(episode):
    env, single = mcpjax.Env(Gusty, engine="native"), SingleEnv("Gusty")
    vector = VectorEnv("Gusty", 2, engine="native")
    state, starts = env.reset(jax.random.key(SEED)), set()
    obs, rows = single.reset(seed=SEED)[0], vector.reset(seed=SEED - 1)[0]
    for number in range(3):
        starts.add(obs[0])
        for step, action in enumerate(episode.action):
            expected = obs if number else episode.obs[step]
            np.testing.assert_allclose([state.obs, obs, rows[1]], [expected] * 3, atol=1e-5)
            state, obs = env.step(state, action), single.step(action)[0]
            rows = vector.step([action] * 2)[0]
        assert state.truncated
        np.testing.assert_allclose(state.final_obs, obs, atol=1e-5)
        obs, rows = single.reset()[0], vector.step(np.zeros((2, 1)))[0]
    assert len(starts) == 3
