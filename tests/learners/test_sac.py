import jax
import jax.numpy as jnp
import numpy as np
import pytest

from mcpjax.agents.agent import Agent
from mcpjax.config.schema import NormalizeConfig, PolicyConfig
from mcpjax.config.skills import SACConfig
from mcpjax.learners.sac import SAC, Experience, Replay, squashed_log_prob
from mcpjax.networks.distributions import Normal
from mcpjax.spaces import Group, Spaces

KEY = jax.random.key(0)
SPACES = Spaces((Group("one", 1),), (0.0,), (4.0,))


def test_the_squashed_density_by_hand():
    normal = Normal(jnp.zeros((2, 1)), jnp.zeros((2, 1)))
    at_one = -0.5 - 0.5 * np.log(2 * np.pi) - np.log(1 - np.tanh(1) ** 2)
    log_prob = squashed_log_prob(normal, jnp.array([[1.0], [50.0]]))
    assert log_prob[0] == pytest.approx(at_one, abs=1e-6) and np.isfinite(log_prob[1])


def test_it_finds_the_best_action_its_value_and_the_target_entropy():
    policy = PolicyConfig("mlp", hidden=(8,), value_hidden=(32,), squash=True)
    agent = Agent(policy, NormalizeConfig(observations=False), SPACES)
    sac = SAC(SACConfig(learning_rate=5e-3, tau=0.05, tune_temperature=True), agent)
    obs, action = jnp.ones((128, 1)), jnp.linspace(0, 4, 128)[:, None]
    batch, reward = Experience(obs, action, jnp.full(128, 0.5), obs), 1 - (action[:, 0] - 3) ** 2

    @jax.jit
    def trained():
        keys = jax.random.split(KEY, 4000)
        return jax.lax.scan(lambda x, k: sac.learn(x, batch, reward, k), sac.init(KEY, {}), keys)

    learner, figures = trained()
    best, _, _ = agent.act(sac.params(learner), None, obs[:1], None, None)
    assert best.item() == pytest.approx(3, abs=0.1)
    assert figures["entropy"][-200:].mean() == pytest.approx(-1, abs=0.1)
    # Q(3) = 1 + V / 2, and V = 2 (1 - the action's variance, 0.03, - the temperature, 0.06).
    np.testing.assert_allclose(sac.q.bind(learner.weights)(obs[:1], best), 1.9, atol=0.1)


def test_replay_draws_from_the_latest_transitions_and_from_no_empty_row():
    keys = jax.random.split(KEY, 40)
    replay = Replay(SACConfig(buffer_size=5, replay_batch=5))

    @jax.jit
    def add(memory, values):
        column = values[:, None]
        memory = replay.add(memory, Experience(column, column, values, column))
        return memory, jax.vmap(replay.sample, (None, 0))(memory, keys).discount.ravel()

    memory, drawn = add(replay.init(SPACES), jnp.array([1.0, 2, 3]))
    assert set(drawn.tolist()) == {1, 2, 3}
    assert set(add(memory, jnp.array([4.0, 5, 6]))[1].tolist()) == {2, 3, 4, 5, 6}
