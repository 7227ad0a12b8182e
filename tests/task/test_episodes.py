import functools

import jax
import jax.numpy as jnp
import numpy as np

from mcpjax.config.catalogue import AntConfig
from mcpjax.tasks.ant import Ant
from mcpjax.task.episodes import advance, begin
from tests.probes import Constant


def play(task, envs, steps):
    """The episode before each step, and each step."""

    def step(episodes, keys):
        action = jnp.zeros((envs, task.spaces.action_size))
        following, taken = jax.vmap(functools.partial(advance, task))(episodes, action, keys)
        return following, (episodes, taken)

    keys = jax.random.split(jax.random.key(0), (steps + 1, envs))
    episodes = jax.vmap(functools.partial(begin, task))(keys[0])
    return jax.device_get(jax.lax.scan(step, episodes, keys[1:])[1])


def test_every_episode_has_its_own_start_and_goal():
    config = AntConfig(episode_steps=3, headings=(), heading_range=(0.0, 360.0))
    before, _ = play(Ant(config, "native"), envs=4, steps=30)
    assert before.length[:, 0].tolist() == [0, 1, 2] * 10
    assert not before.total_reward[::3].any()
    assert len(np.unique(before.obs[::3, :, 0])) == 40
    assert len(np.unique(before.obs[::3, :, -1])) == 40
    np.testing.assert_array_equal(before.obs[::3, :, -2:], before.obs[2::3, :, -2:])


def test_a_time_limit_is_not_a_termination_and_keeps_the_final_observation():
    before, taken = play(Ant(AntConfig(episode_steps=3), "native"), envs=1, steps=4)
    assert taken.done[:, 0].tolist() == [False, False, True, False]
    assert not taken.outcome.terminated.any()
    np.testing.assert_array_equal(taken.outcome.obs[:2], before.obs[1:3])
    assert np.abs(taken.outcome.obs[2] - before.obs[3]).max() > 0.5


def test_a_termination_ends_the_episode_with_its_return():
    _, taken = play(Constant(episode_steps=100, lifetimes=(2,)), envs=1, steps=4)
    assert taken.outcome.terminated[:, 0].tolist() == [False, True, False, True]
    assert taken.total_reward[:, 0].tolist() == [1, 2, 1, 2]
