import jax

from mcpjax.task.episodes import evaluate
from tests import probes


def test_short_episodes_do_not_crowd_out_long_ones():
    task = probes.Constant(episode_steps=1000, lifetimes=(10, 100))
    method = probes.trainer(probes.config(), task)
    params = method.params(jax.jit(method.init)(jax.random.key(0)))
    # This key gives half of the environments each lifetime.
    scores, _ = evaluate(task, method.agent, 8, params, jax.random.key(2))
    assert sorted(scores.length.tolist()) == [10] * 4 + [100] * 4
    assert scores.total_reward.mean() == 55
