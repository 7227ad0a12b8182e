import json

import jax
import numpy as np
import pytest

import mcpjax
from mcpjax.cli.main import main
from mcpjax.runs.request import Request
from mcpjax.methods.scheme import starting_point
from mcpjax.runs.sources import Sources
from mcpjax.tasks.toys import CORNERS, Navigation
from mcpjax.learning.evolution import InnerLoop
from tests import probes

SMALL = {"evolution.population": 16, "ppo.envs": 10, "policy.hidden": [8]}
GENERATION = 17 * 4 * (10 * 20 + 20)
AT_THE_START = np.hstack([np.zeros((4, 2)), np.eye(4)])


def test_a_member_is_charged_for_exploring_and_the_agent_repeats_its_tests():
    settings = {"normalize": {"observations": False, "rewards": False}, "policy.initial_std": 1}
    config = Request.read("nav-evolution", settings).new_config(lambda: False)
    task = Navigation(config.task, "native")
    agent = starting_point(config, task.spaces, Sources.open(config)).agent
    inner = InnerLoop(config, task, agent)
    genome = jax.jit(inner.new_genome)(jax.random.key(0))
    result = jax.jit(inner.adapt)(genome, jax.random.key(1))
    assert result.exploration_cost.min() > 0
    expected = result.stats.total_reward.sum() - 10 * result.exploration_cost.sum()
    assert result.fitness == pytest.approx(expected)
    assert not any("instinct" in name for name in result.adapted)

    params = inner.params(genome)
    for goal in range(4):
        params |= {f"adapted/{goal}/{name}": x[goal] for name, x in result.adapted.items()}

    def step(state, _):
        obs = jax.numpy.hstack([state.position, np.eye(4)])
        action, _, _ = agent.act(params, None, obs, None, None)
        state, outcome = jax.vmap(task.step, (0, 0, None))(state, action, None)
        return state, outcome.reward

    start, _ = jax.vmap(task.reset_for, (None, 0))(None, np.arange(4))
    _, rewards = jax.lax.scan(step, start, length=20)
    np.testing.assert_allclose(rewards.sum(axis=0), result.stats.total_reward, rtol=1e-4)

    timid = inner.params(genome | {"mlp/log_std/bias": np.full(2, -9.0, np.float32)})
    np.testing.assert_array_equal(timid["mlp/log_std/bias"], [0, 0])


@pytest.mark.parametrize(("algorithm", "method"), [("es", "instinct"), ("ga", "penalty")])
def test_the_fitness_rises_and_a_run_resumes(algorithm, method, capsys):
    settings = SMALL | {"evolution.algorithm": algorithm, "safety.method": method, "eval.every": 0}
    mcpjax.train("nav-evolution", "parts", steps=30 * GENERATION, **settings)
    for out in ("parts", "whole"):
        run = mcpjax.train("nav-evolution", out, steps=60 * GENERATION, **settings)
    assert probes.arrays("parts") == probes.arrays("whole")
    fitness = [row["fitness"] for row in run.metrics]
    assert len(fitness) == 60
    assert np.median(fitness[-10:]) > np.median(fitness[:3]) + 5
    assert main(["eval", "whole", "--json", "--episodes", "4"]) == 0
    assert {"exploration_cost_mean", "cost_mean"} <= json.loads(capsys.readouterr().out).keys()
    action, _ = run.policy().predict(AT_THE_START, deterministic=True)
    # Actions that took no notice of the goal would give 0.
    assert np.sum(action * CORNERS) > 0.05
