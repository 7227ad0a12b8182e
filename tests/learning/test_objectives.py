"""The public `Objective` and `Network`."""

import re
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import mcpjax
from mcpjax.extensions import NETWORKS, SHIPPED_NETWORKS
from mcpjax.learning.sharding import Sharded
from tests import probes
from tests.learning.trainers import trained

SAC = {"envs": 8, "rollout_steps": 8, "gradient_steps": 2, "replay_batch": 32, "buffer_size": 400}


class SecretLedge(probes.Ledge, name="secret-ledge"):
    def observe(self, state):
        return super().observe(state) | {"privileged": 2 * state.action}


class Counter(mcpjax.Objective, name="counter"):
    """It counts its steps, and logs how far each field is from what the ledge must give."""

    def initial_statistics(self):
        return {"steps": 0, "episodes": np.zeros((), np.int32)}

    def update_statistics(self, weights, steps):
        new = {"steps": steps.sound.sum(), "episodes": jnp.isfinite(steps.episode_cost).sum()}
        return {name: weights[name] + jax.lax.psum(x, self.axis_name) for name, x in new.items()}

    def rewards(self, weights, steps):
        errors = {
            "cost_error": steps.cost - (steps.next_obs[:, 1] > 0.2),
            "privileged_error": steps.privileged - 2 * steps.obs[:, :2],
            "next_privileged_error": steps.next_privileged - 2 * steps.next_obs[:, :2],
            "discount_error": steps.discount - 0.5,
            "diverged_error": 1.0 * steps.diverged,
        }
        metrics = {name: jnp.abs(x).max() for name, x in errors.items()}
        metrics |= {} if steps.takeover is None else {"takeover": steps.takeover}
        return 0 * steps.reward + weights["steps"], metrics | {"cost": steps.cost}


def counting(**settings):
    task, gammas = {"name": "secret-ledge", "episode_steps": 6}, {"ppo.gamma": 0.5}
    return probes.config(objective="counter", task=task, **gammas | settings)


@pytest.mark.parametrize("learner", ["ppo", "sac"])
def test_an_objective_keeps_statistics_logs_metrics_and_sees_every_field(learner):
    settings = {"sac": SAC | {"gamma": 0.5}, "policy.squash": True} if learner == "sac" else {}
    config = counting(learner=learner, safety={"method": "instinct"}, **settings)
    state, rows = trained(probes.trainer(config), 3)
    assert [row["objective_reward"] for row in rows] == [64, 128, 192]
    assert state.params["objective/steps"] == 192
    assert state.params["objective/episodes"] == sum(row["episodes"] for row in rows) > 16
    for row in rows:
        assert [x for name, x in row.items() if name.endswith("_error")] == [0] * 5
        assert row["objective_takeover"] == pytest.approx(0.5, abs=0.05)
    assert 0 < max(row["objective_cost"] for row in rows) < 1


@pytest.mark.slow
def test_statistics_add_over_devices():
    course = probes.trainer(counting()).course
    trainer = Sharded(course, jax.sharding.Mesh(jax.devices("cpu"), "devices"))
    state = jax.device_get(jax.jit(trainer.init)(jax.random.PRNGKey(0), {}, course.arrays()))
    state, metrics = jax.jit(trainer.update)(state, np.float32(1), course.arrays())
    assert state.params["objective/steps"] == metrics["objective_reward"] == 64


@pytest.mark.parametrize(
    ("method", "result", "message"),
    [
        ("rewards", jnp.zeros((3, 2)), "Bad.rewards must return the shape (3,)"),
        ("loss", None, "Bad.loss must return the shape ()"),
        ("update_statistics", None, "must return a flat dict"),
        ("update_statistics", {"stpes": 1}, "returns stpes, but initial_statistics does not"),
        ("update_statistics", {"steps": jnp.ones(2)}, "of shape (2,), and initial_statistics"),
        ("update_statistics", {"episodes": 0.5}, "gives episodes as float32"),
    ],
)
def test_a_wrong_result_is_named_before_anything_is_written(method, result, message):
    type("Bad", (Counter,), {method: lambda *_: result}, name="bad")
    with pytest.raises(mcpjax.UsageError, match=re.escape(message)):
        probes.train("run", objective="bad", task={"name": "secret-ledge"})
    assert not Path("run").exists()


@pytest.mark.parametrize(
    ("settings", "count"),
    [
        (probes.on_field("mi", visit_bonus=1, safety={"method": "lagrangian"}), 3),
        (probes.on_field("metra", safety={"method": "instinct", "penalty": 1}), 3),
        (probes.on_field("masks", discovery={"skills": 2, "window": 1}), 1),
    ],
)
def test_shipped_objectives_are_public_objectives(settings, count):
    phases = probes.trainer(probes.config(**settings | {"task.name": "ledge"})).course.phases
    objectives = [x for phase in phases.values() for x in phase.objectives.values()]
    assert [isinstance(x, mcpjax.Objective) for x in objectives] == [True] * count


def test_shipped_networks_are_public_networks_and_keep_their_names():
    for name in SHIPPED_NETWORKS:
        layer = probes.trainer(probes.config(policy={"kind": name})).course.agent.top
        assert issubclass(NETWORKS[name], mcpjax.Network)
        assert type(layer.network.network) is NETWORKS[name]
        with pytest.raises(mcpjax.UsageError, match="already uses the name"):
            type("Mine", (mcpjax.Network,), {"__module__": __name__}, name=name)
