import jax
import jax.numpy as jnp
import numpy as np
import pytest

from mcpjax.agents import normalization
from mcpjax.agents.normalization import RunningStats, initial_stats, named_stats
from mcpjax.config.schema import NormalizeConfig, PolicyConfig
from mcpjax.spaces import Group, Spaces
from tests import probes

SPACES = Spaces((Group("state", 1), Group("goal", 1, normalize=False, goal=True)), (-1.0,), (1.0,))
accumulate = jax.jit(normalization.accumulate)


@pytest.mark.parametrize("sizes", [(1, 1), (1, 50, 1), (50, 1, 1, 50, 50)])
def test_batches_of_any_size_give_numpys_moments(sizes):
    data = np.random.default_rng(0).normal(100, 50, (sum(sizes), 3)).astype(np.float32)
    moments = initial_stats((3,))
    for batch in np.split(data, np.cumsum(sizes)[:-1]):
        moments = accumulate(moments, jnp.asarray(batch))
    np.testing.assert_allclose(moments.mean, data.mean(axis=0), rtol=1e-5)
    np.testing.assert_allclose(moments.var, data.var(axis=0), rtol=1e-4)
    assert moments.samples.tolist() == [0, len(data)]


@pytest.mark.parametrize(("low", "after"), [(2**31 - 1, [0, 2**31 + 2]), (2**32 - 1, [1, 2])])
def test_the_count_outgrows_32_bits(low, after):
    moments = initial_stats()._replace(samples=jnp.array([0, low], jnp.uint32))
    assert accumulate(moments, jnp.ones(3)).samples.tolist() == after


@pytest.mark.parametrize(
    ("normalize", "expected"),
    [({}, (1, 10)), ({"clip": 0}, (1, 98)), ({"observations": False}, (150, 5000))],
)
def test_only_the_marked_groups_are_standardised_and_clipped(normalize, expected):
    layer = probes.plain(PolicyConfig(), NormalizeConfig(**normalize), SPACES).top
    moments = RunningStats(np.array([100.0, 0.5]), np.array([2500.0, 9.0]), np.zeros(2))
    raw = np.array([[150.0, -1.0], [5000.0, 1.0]])
    obs = jax.jit(layer.standardize)(named_stats("observations", moments), raw)
    np.testing.assert_allclose(obs, np.c_[expected, [-1, 1]], rtol=1e-6)


def test_a_constant_input_is_ignored_and_a_small_one_is_not():
    small = np.random.default_rng(0).normal(0, 1e-3, 4096)
    moments = accumulate(initial_stats((4,)), jnp.array([[0, 9.81, 1234.567, x] for x in small]))
    nudged = moments.standardize(moments.mean[None] + 1e-3)
    np.testing.assert_allclose(nudged, [[0, 0, 0, 1]], atol=0.03)


def test_a_wild_value_hardly_counts_and_large_ones_do():
    data = np.random.default_rng(0).normal(0, (1, 1e5), (4096, 2))
    data[0, 0] = 1e9
    std = accumulate(initial_stats((2,)), jnp.asarray(data)).std
    assert std[0] < 2 and std[1] == pytest.approx(1e5, rel=0.03)


def test_a_batch_with_no_counted_row_changes_nothing():
    moments = accumulate(initial_stats(), jnp.ones(3), counted=jnp.zeros(3, bool))
    assert (moments.mean, moments.var, moments.samples.sum()) == (0, 1, 0)
