import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import mcpjax
from mcpjax import UsageError
from mcpjax.config.settings import task_config
from mcpjax.tasks.episodes import advance_all, begin_all
from mcpjax.tasks.registry import make_task
from tests import probes

KEY = jax.random.PRNGKey(0)


def test_resets_are_real_and_final_observations_true():
    task = make_task(task_config("brax:inverted_pendulum", "auto", {}).task, "mjx")
    assert task.episode_steps == 1000

    def step(episodes, key):
        following, taken = advance_all(task, episodes, jnp.array([[1.0], [0.2]]), key)
        return following, (following.obs, taken)

    play = functools.partial(jax.lax.scan, step, xs=jax.random.split(KEY, 30))
    after, taken = jax.device_get(jax.jit(lambda: play(begin_all(task, 2, KEY))[1])())
    ends = taken.outcome.terminated
    assert ends[:, 0].sum() > ends[:, 1].sum() > 1
    assert np.array_equal(np.abs(taken.outcome.obs[..., 1]) > 0.2, ends), "the pole has fallen"
    assert np.abs(after[ends]).max() <= 0.01, "brax's starts"
    assert len(np.unique(after[ends], axis=0)) == ends.sum()
    assert np.array_equal(after[~ends], taken.outcome.obs[~ends])


def test_playground_trains_and_is_scored_on_its_own_engine(capsys):
    task = {"name": "playground:CartpoleBalance", "episode_steps": 12}
    run = probes.train("run", task=task, steps=128)
    assert "on the mjx engine" in "".join(capsys.readouterr())
    assert 10 < run.metrics[-1]["eval_return"] <= 12, "it has no time to fall"
    assert run.policy().predict(np.zeros(5))[0].shape == (1,)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"task.name": "brax:hoper"}, "Did you mean 'brax:hopper'"),
        ({"task.name": "playground:cartpoleBalance"}, "Did you mean 'playground:CartpoleBalance'"),
        ({"task.name": "brax:ant", "engine": "native"}, "cannot use native"),
    ],
)
def test_mistakes(settings, message):
    with pytest.raises(UsageError, match=message):
        mcpjax.train("mlp", **settings)
