import jax
import jax.numpy as jnp
import numpy as np
import pytest

from mcpjax.learning.rollout import Batch
from mcpjax.learning.learner import Phase
from mcpjax.config.schema import Config, NormalizeConfig, PolicyConfig
from mcpjax.config.sections import SACConfig
from mcpjax.learning.sac import SAC, Replay, squashed_log_prob
from mcpjax.agents.distributions import Normal
from mcpjax.learning.objectives import Objectives, Setting
from mcpjax.spaces import Group, Spaces
from tests import probes

KEY = jax.random.key(0)
SPACES = Spaces((Group("one", 1),), (0.0,), (4.0,))


def test_the_squashed_density_by_hand():
    normal = Normal(jnp.zeros((2, 1)), jnp.zeros((2, 1)))
    at_one = -0.5 - 0.5 * np.log(2 * np.pi) - np.log(1 - np.tanh(1) ** 2)
    log_prob = squashed_log_prob(normal, jnp.array([[1.0], [50.0]]))
    assert log_prob[0] == pytest.approx(at_one, abs=1e-6) and np.isfinite(log_prob[1])


def test_it_finds_the_best_action_its_value_and_the_target_entropy():
    policy = PolicyConfig("mlp", hidden=(8,), value_hidden=(32,), squash=True)
    agent = probes.plain(policy, NormalizeConfig(observations=False), SPACES)
    config = Config(sac=SACConfig(learning_rate=5e-3, tau=0.05, tune_temperature=True))
    setting = Setting(config, None, agent.top)
    sac = SAC(Phase("policy"), setting, Objectives((), setting))
    obs, action = jnp.ones((128, 1)), jnp.linspace(0, 4, 128)[:, None]
    batch = Batch(obs, action, 1 - (action[:, 0] - 3) ** 2, jnp.full(128, 0.5), obs, None, {})

    def step(carry, key):
        weights, state, metrics = sac.learn(*carry, batch, key)
        return (carry[0] | weights, state), metrics

    @jax.jit
    def trained():
        params = sac.arrays(KEY)
        start = params, sac.init(params, {})._replace(buffer=None)
        return jax.lax.scan(step, start, jax.random.split(KEY, 4000))

    (params, _), figures = trained()
    best, _, _ = agent.act(params, None, obs[:1], None, None)
    assert best.item() == pytest.approx(3, abs=0.1)
    assert figures["entropy"][-200:].mean() == pytest.approx(-1, abs=0.1)
    # Q(3) = 1 + V / 2, and V = 2 (1 - the action's variance, 0.03, - the temperature, 0.06).
    np.testing.assert_allclose(sac.q.bind(params)(obs[:1], best), 1.9, atol=0.1)


def test_replay_draws_from_the_latest_transitions_and_from_no_empty_row():
    keys = jax.random.split(KEY, 40)
    replay = Replay(SACConfig(buffer_size=5, replay_batch=5))

    @jax.jit
    def add(memory, values):
        memory = replay.add(memory, Batch(*[values] * 6, {}))
        return memory, jax.vmap(replay.sample, (None, 0))(memory, keys).discount.ravel()

    memory, drawn = add(replay.init(Batch(*jnp.zeros(6), {})), jnp.array([1.0, 2, 3]))
    assert set(drawn.tolist()) == {1, 2, 3}
    assert set(add(memory, jnp.array([4.0, 5, 6]))[1].tolist()) == {2, 3, 4, 5, 6}
