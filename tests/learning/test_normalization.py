"""What training counts in its statistics."""

import jax
import numpy as np
import pytest

from mcpjax import UsageError
from mcpjax.agents.normalization import stored_stats
from tests import probes
from tests.learning.trainers import KEY, trained


def test_a_warm_up_starts_the_statistics():
    config = probes.config(normalize={"warmup_steps": 4000}, steps=5000)
    params = jax.jit(probes.trainer(config).init)(KEY).params
    seen = stored_stats("observations", params)
    assert seen.samples.tolist() == [0, 4032]
    np.testing.assert_allclose(seen.mean[0], 100, atol=3)
    np.testing.assert_allclose(seen.std[0], 50, atol=3)
    assert stored_stats("returns", params).std > 100


@pytest.mark.slow
def test_a_warm_up_counts_as_steps():
    run = probes.train("run", normalize={"warmup_steps": 100}, steps=256, eval={"every": 0})
    assert [row["step"] for row in run.metrics] == [192, 256]


def test_a_warm_up_must_leave_something_to_train():
    with pytest.raises(UsageError, match="leaves none of the 640 steps"):
        probes.config(normalize={"warmup_steps": 600})


@pytest.mark.slow
def test_the_steps_before_a_blow_up_are_not_counted():
    state, _ = trained(probes.trainer(probes.config(task={"blow_up_at": 6})), 1)
    for name in ("observations", "returns"):
        assert stored_stats(name, state.params).samples.tolist() == [0, 8 * 2]
