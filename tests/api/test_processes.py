"""Environments and policies that are copied, forked, or used under other options of JAX."""

import copy
import pickle

import gymnasium
import jax
import numpy as np
import pytest

import mcpjax
import mcpjax.envs
from mcpjax.api.gymnasium import SingleEnv, VectorEnv
from tests import probes
from tests.carts import cart

CAR = "mcpjax/mountain-car-v0"

pytestmark = pytest.mark.slow


def played(envs, seed, steps=3):
    first = envs.reset(seed=seed)[0]
    return np.array([first, *(envs.step(np.ones((len(first), 1)))[0] for _ in range(steps))])


def test_a_copy_goes_on_as_the_original_does(own_catalogue):
    env, policy = SingleEnv(cart(), pay=5), mcpjax.load("pretrained:ant-hierarchy", seed=1)
    obs = np.ones(policy.statistics["observations/mean"].shape)
    env.reset(seed=0)
    env.step([1])
    _, state = policy.predict(obs)

    def following(env, policy):
        return [*env.step([0.5])[0], *env.reset()[0], *policy.predict(obs, state)[0]]

    copied, pickled = copy.deepcopy((env, policy)), pickle.loads(pickle.dumps((env, policy)))
    assert following(*copied) == following(*pickled) == following(env, policy)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_gymnasiums_async_vector_after_jax_has_started(own_catalogue):
    name = cart()
    makers = [lambda: SingleEnv(name)]
    expected = played(gymnasium.vector.SyncVectorEnv(makers), [3])
    envs = gymnasium.vector.AsyncVectorEnv(makers, context="fork")
    assert np.array_equal(played(envs, [3]), expected)
    envs.close()


def test_a_seed_for_each_environment_is_gymnasiums():
    ours = VectorEnv("mountain-car", 3, episode_steps=4)
    theirs = gymnasium.make_vec(CAR, 3, "sync", episode_steps=4)
    for seeds in ([4, 9, 4], [None, 5, None], None):
        np.testing.assert_allclose(played(ours, seeds, 70), played(theirs, seeds, 70), atol=1e-6)
    with pytest.raises(mcpjax.UsageError, match="2 seeds for 3 environments"):
        ours.reset(seed=[1, 2])


def test_x64_changes_nothing_and_stays_on(finished):
    expected = played(VectorEnv("mountain-car", 3), 0)
    with jax.enable_x64(True):
        assert probes.arrays(run := probes.train("run")) == probes.arrays(finished)
        assert run.policy().predict([90, 1])[0].dtype == np.float32
        assert np.array_equal(played(VectorEnv("mountain-car", 3), 0), expected)
        assert jax.numpy.zeros(1).dtype == np.float64
