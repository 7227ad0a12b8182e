"""Our distributions against distrax's."""

import distrax
import jax
import numpy as np
import pytest

from mcpjax.agents.distributions import LOG_STD_BOUNDS, Categorical, Normal, gaussian
from mcpjax.learning.sac import squashed_log_prob

KEY = jax.random.key(0)
MEAN, LOG_STD, SAMPLE = np.float32(np.random.default_rng(0).normal(0, 0.8, (3, 16, 4)))


def assert_agree(ours, theirs, *arguments):
    """Compare two functions, and their gradients with respect to every argument."""

    def with_gradients(function):
        value, backward = jax.vjp(function, *arguments)
        return value, backward(jax.tree.map(jax.numpy.ones_like, value))

    both = jax.jit(lambda: (with_gradients(ours), with_gradients(theirs)))()
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-4), *both)


def diagonal(mean, log_std):
    return distrax.MultivariateNormalDiag(mean, jax.numpy.exp(log_std))


def test_a_gaussian():
    def numbers(kind):
        return lambda *x: (kind(*x).log_prob(SAMPLE), kind(*x).entropy(), kind(*x).mode())

    assert_agree(numbers(Normal), numbers(diagonal), MEAN, LOG_STD)


def test_a_squashed_gaussian():
    def theirs(mean, log_std, sample):
        squashed = distrax.Transformed(diagonal(mean, log_std), distrax.Block(distrax.Tanh(), 1))
        return squashed.log_prob(jax.numpy.tanh(sample))

    def ours(mean, log_std, sample):
        return squashed_log_prob(Normal(mean, log_std), sample)

    assert_agree(ours, theirs, MEAN, LOG_STD, SAMPLE)
    assert np.isfinite(jax.jit(ours)(MEAN, LOG_STD, 100 * SAMPLE)).all()


def test_a_categorical():
    def numbers(kind):
        return lambda x: (kind(x).log_prob(np.arange(16) % 4), kind(x).entropy())

    assert_agree(numbers(Categorical), numbers(distrax.Categorical), 5 * MEAN)
    np.testing.assert_array_equal(Categorical(MEAN).mode(), MEAN.argmax(axis=1))


def test_samples_have_the_right_moments_and_frequencies():
    def draw(key):
        return Normal(MEAN[0], LOG_STD[0]).sample(key), Categorical(MEAN[0]).sample(key)

    actions, choices = jax.device_get(jax.jit(jax.vmap(draw))(jax.random.split(KEY, 20_000)))
    scores = (actions - MEAN[0]) / np.exp(LOG_STD[0])
    np.testing.assert_allclose([scores.mean(axis=0), scores.std(axis=0) - 1], 0, atol=0.03)
    shares = np.exp(MEAN[0]) / np.exp(MEAN[0]).sum()
    assert np.bincount(choices) / len(choices) == pytest.approx(shares, abs=0.01)


def test_the_log_std_is_bounded():
    assert gaussian(np.zeros((1, 2)), np.float32([-99, 99])).log_std.tolist() == [[*LOG_STD_BOUNDS]]
