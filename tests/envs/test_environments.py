import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import mcpjax
import mcpjax.envs
from mcpjax.tasks.registry import TASKS

OURS = [name for name, task in TASKS.items() if task.__module__.startswith("mcpjax")]


@pytest.mark.filterwarnings("ignore:.*(infinity|symmetric and normalized)")
@pytest.mark.parametrize("name", OURS)
def test_gymnasiums_checker(name):
    with gymnasium.make(f"mcpjax/{name}-v0") as env:
        check_env(env.unwrapped, skip_render_check=True)


def test_pictures_follow_the_state(opengl):
    with gymnasium.make("mcpjax.envs:mcpjax/mountain-car-v0", render_mode="rgb_array") as env:
        env.reset(seed=0)
        pictures = [env.render()]
        for _ in range(25):
            env.step([-1])
        pictures.append(env.render())
    assert (pictures[0].shape, pictures[0].dtype) == ((360, 480, 3), np.uint8)
    red = [p[..., 0] > 2.5 * p[..., 1:].max(axis=-1) + 20 for p in pictures]
    first, second = (np.nonzero(car)[1].mean() for car in red)
    assert second < first - 20


def test_the_car_is_gymnasiums_and_ends_at_its_time_limit():
    ours = gymnasium.make("mcpjax/mountain-car-v0", episode_steps=3)
    theirs = gymnasium.make("MountainCarContinuous-v0").unwrapped
    theirs.state, _ = ours.reset(seed=1)
    for last in (False, False, True):
        obs, reward, terminated, truncated, info = ours.step([0.5])
        expected = theirs.step([0.5])
        np.testing.assert_allclose([*obs, reward], [*expected[0], expected[1]], rtol=1e-5)
        assert (terminated, truncated, info) == (False, last, {"success": 0, "diverged": False})
    with pytest.raises(mcpjax.UsageError, match=r"shape \(1, 2\), and 1 of size 1"):
        ours.step([0, 0])


def test_a_vector_begins_again_on_the_next_step():
    envs = gymnasium.make_vec("mcpjax/mountain-car-v0", 4, episode_steps=2)
    envs = gymnasium.wrappers.vector.RecordEpisodeStatistics(envs)
    first, _ = envs.reset(seed=0)
    assert len(np.unique(first[:, 0])) == 4 and np.array_equal(first, envs.reset(seed=0)[0])
    obs, reward, _, truncated, infos = zip(
        *(envs.step(np.ones((4, 1))) for _ in range(5)), strict=True
    )
    assert [x.all() for x in truncated] == [False, True, False, False, True]
    np.testing.assert_allclose(np.array(reward)[:, 0], [-0.1, -0.1, 0, -0.1, -0.1], rtol=1e-6)
    assert obs[1][:, 1].all() and not obs[2][:, 1].any(), "a last observation, then one at rest"
    assert not np.isin(obs[2][:, 0], first[:, 0]).any()
    assert infos[4]["episode"]["l"].tolist() == [2] * 4


def test_a_task_that_is_defined_later_is_registered_too(monkeypatch):
    monkeypatch.setattr("mcpjax.config.catalogue.TASK_CONFIGS", {})
    type("Late", (mcpjax.Task,), {}, name="late")
    assert gymnasium.spec("mcpjax/late-v0").kwargs == {"task": "late"}
