import copy

import gymnasium
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import mcpjax
import mcpjax.envs
from mcpjax.api.gymnasium import SingleEnv, VectorEnv
from mcpjax.config.catalogue import TASKS, shipped_tasks
from tests.carts import Cart

# Every task reaches Gymnasium by the same code, so these stand for the others.
CHECKED = ["ant", "point-buttons"]


def test_every_shipped_task_is_registered():
    assert {f"mcpjax/{name}-v0" for name in shipped_tasks()} <= gymnasium.registry.keys()


@pytest.mark.filterwarnings("ignore:.*(infinity|symmetric and normalized)")
@pytest.mark.parametrize(
    "name", ["navigation", *(pytest.param(name, marks=pytest.mark.slow) for name in CHECKED)]
)
def test_gymnasiums_checker(name):
    with gymnasium.make(f"mcpjax/{name}-v0") as env:
        check_env(env.unwrapped, skip_render_check=True)


@pytest.mark.slow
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
        assert (terminated, truncated) == (False, last)
        assert info == {"success": 0, "diverged": False, "overflowed": False}
    with pytest.raises(
        mcpjax.UsageError, match=r"shape \(1, 2\), but they must have shape \(1, 1\)"
    ):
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


def test_a_task_that_is_defined_later_is_registered_too():
    type("Late", (Cart,), {}, name="late")
    del TASKS["late"]
    assert gymnasium.registry.pop("mcpjax/late-v0").kwargs == {"task": "late"}


class Levels(Cart):
    """It counts its episodes and its steps, and an episode may end early."""

    episode_steps = 3

    def start(self, state, key):
        counts = state.persistent.get("counts", jnp.zeros(2)) + jnp.array([1, 0])
        return Cart.start(self, state, key).replace(persistent={"counts": counts})

    def update(self, state, key):
        return state.replace(persistent={"counts": state.persistent["counts"].at[1].add(1)})

    def observe(self, state):
        return {"counts": state.persistent["counts"], "where": state.qpos}

    def terminated(self, state):
        return state.qpos[0] > 0.5


def test_what_is_persistent_outlives_a_reset_without_a_seed(own_catalogue):
    env = gymnasium.make(gymnasium.envs.registration.EnvSpec("Levels", SingleEnv), task="Levels")
    assert [env.reset(seed=x)[0][0] for x in (0, None, None, 0)] == [1, 2, 3, 1]
    env.step([0])
    assert env.reset()[0][:2].tolist() == [2, 1], "the second episode, after one step"
    with pytest.raises(mcpjax.UsageError, match="no option level"):
        env.reset(options={"level": 2})


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
def test_a_vector_plays_as_gymnasiums_own_does(mode, own_catalogue):
    ours, single = VectorEnv("Levels", 3, engine="native", autoreset_mode=mode), SingleEnv("Levels")
    twins = [SingleEnv.__new__(SingleEnv) for _ in range(3)]
    for twin in twins:
        # They share one compiled step.
        vars(twin).update(vars(single), _batch=copy.copy(single._batch))
    theirs = gymnasium.vector.SyncVectorEnv([lambda x=x: x for x in twins], autoreset_mode=mode)

    def play(envs):
        seen = [envs.reset(seed=3)[0]]
        for step in range(9):
            obs, reward, terminated, truncated, info = envs.step(np.ones((3, 1)))
            seen += [obs, reward, terminated, truncated]
            seen += [x for x in info.get("final_obs", ()) if x is not None]
            if mode == "Disabled" and (done := terminated | truncated).any():
                seen.append(envs.reset(options={"reset_mask": done})[0])
            if step == 4:
                mask = np.array([True, False, True])
                seen.append(envs.reset(seed=[7, 8, None], options={"reset_mask": mask})[0])
        return np.hstack([x.ravel() for x in seen])

    np.testing.assert_allclose(play(ours), play(theirs), atol=1e-5)


@pytest.mark.slow
def test_max_episode_steps_lengthens_an_episode():
    car, limit = "mcpjax/mountain-car-v0", {"max_episode_steps": 1005}
    for env, action in (
        (gymnasium.make(car, **limit), [0]),
        (gymnasium.make(gymnasium.make(car, **limit).spec), [0]),
        (gymnasium.make_vec(car, 1, **limit), [[0]]),
    ):
        env.reset(seed=0)
        assert next(n for n in range(1, 2000) if env.step(action)[3]) == 1005
    with pytest.raises(mcpjax.UsageError, match="only one of them"):
        gymnasium.make(car, episode_steps=5, **limit)
