import jax
import numpy as np
import pytest

from mcpjax import UsageError
from tests import probes
from tests.learning.trainers import KEY, collect


def test_the_visit_bonus_falls_with_the_root_of_the_count():
    trainer = probes.trainer(probes.config(visit_bonus=2, task={"name": "field"}))

    @jax.jit
    def bonuses():
        state, objectives = trainer.init(KEY), trainer.jobs["policy"].objectives
        rows = (rollout := collect(trainer, state)).rows
        twice = objectives.observe(once := objectives.observe(state.params, rows), rows)
        rewards = [objectives.label(params, rows)[0] for params in (once, twice)]
        return rollout.steps.action, [reward - rows.reward for reward in rewards]

    action, each = jax.device_get(bonuses())
    places = np.floor(np.cumsum(action, axis=0) - action).reshape(-1, 2)
    counts = (places[:, None] == places[None]).all(axis=2).sum(axis=1)
    for rollouts, bonus in enumerate(each, start=1):
        np.testing.assert_allclose(bonus, 2 / np.sqrt(rollouts * counts), rtol=1e-4)


def test_the_visit_bonus_needs_a_position():
    with pytest.raises(UsageError, match="cells of a plane"):
        probes.train("run", visit_bonus=1)
