import math
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from mcpjax.config.sections import DiscoveryConfig
from mcpjax.methods.skills.mutual_information import MutualInformation, bound
from mcpjax.methods.skills.objective import SkillTransitions

LOG = math.log
# exp(F) = (6, 2), so M = 4. The true skill is the first, q = 2 and alpha = 1/4, so b = 2.5.
BY_HAND = {
    "ba": LOG(6 / 8) + LOG(2),
    "nce": 1 + LOG(6) - LOG(4) - 4 / 4,
    "interpolated": 1 + LOG(6) - LOG(2.5) - 4 / 2.5,
    "tuba": 1 + LOG(6) - LOG(2) - 4 / 2,
    "nwj": 1 + LOG(6) - 1 - 4 / math.e,
}
every_bound = pytest.mark.parametrize("name", BY_HAND)

# Two equally likely skills. The state is the skill's own four times in five.
JOINT = np.array([[0.4, 0.1], [0.1, 0.4]])
INFORMATION = 0.8 * LOG(1.6) + 0.2 * LOG(0.4)


def on_toy(name, scores, log_baseline):
    states, skills = np.array([0, 0, 1, 1]), np.eye(2)[[0, 1, 0, 1]]
    return JOINT.ravel() @ bound(name, scores[states], skills, log_baseline[states], alpha=0.25)


@every_bound
def test_a_value_worked_by_hand(name):
    term = bound(name, np.log([[6.0, 2.0]]), np.eye(2)[:1], np.full(1, LOG(2)), 0.25)
    assert term.item() == pytest.approx(BY_HAND[name], abs=1e-6)


@every_bound
def test_no_critic_passes_the_true_information_and_the_best_one_meets_it(name):
    best = np.log(JOINT / 0.25) + 1, np.ones(2)
    random = np.random.default_rng(0)
    scales = np.geomspace(0.01, 5, 1000)
    others = best[0] + scales[:, None, None] * random.normal(size=(1000, 2, 2))
    baselines = best[1] + scales[:, None] * random.normal(size=(1000, 2))
    estimates = jax.jit(jax.vmap(lambda *critic: on_toy(name, *critic)))(others, baselines)
    assert estimates.max() <= INFORMATION + 1e-6
    assert jax.jit(lambda: on_toy(name, *best))() == pytest.approx(INFORMATION, abs=1e-6)


@every_bound
def test_wild_scores_give_finite_gradients(name):
    def total(scores):
        return bound(name, scores, jnp.eye(2), jnp.array([-200.0, 200.0]), 0.5).sum()

    value, gradient = jax.jit(jax.value_and_grad(total))(jnp.array([[300.0, -300], [-300, 300]]))
    assert np.isfinite(value) and np.isfinite(gradient).all()


@pytest.mark.parametrize(
    ("critic", "name"),
    [
        ("linear", "ba"),
        pytest.param("mlp", "tuba", marks=pytest.mark.slow),
        pytest.param("separable", "interpolated", marks=pytest.mark.slow),
        pytest.param("concat", "nwj", marks=pytest.mark.slow),
    ],
)
def test_each_critic_learns_the_information_and_rewards_each_state_for_itself(critic, name):
    config = DiscoveryConfig(skills=2, discriminator=critic, bound=name, hidden=(16,))
    objective = MutualInformation(config, SimpleNamespace(size=1), 0)
    states = np.float32([-1, -1, -1, -1, 1, 1, 1, 1, 1, -1])[:, None]
    moves = SkillTransitions(
        0 * states, states, np.eye(2, dtype=np.float32).repeat(5, axis=0), 0 * states
    )

    @jax.jit
    def trained(key):
        def step(_, weights):
            gradients = jax.grad(lambda x: -objective.measure(x, moves)[0].mean())(weights)
            return jax.tree.map(lambda w, g: w - 0.05 * g, weights, gradients)

        return objective.measure(jax.lax.fori_loop(0, 2000, step, objective.init(key)), moves)

    rewards, metrics = trained(jax.random.key(0))
    np.testing.assert_allclose(rewards, np.log([1.6, 1.6, 1.6, 1.6, 0.4] * 2), atol=0.01)
    assert metrics["skill_accuracy"] == pytest.approx(0.8)
