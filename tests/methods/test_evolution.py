import jax
import numpy as np
import pytest

import mcpjax
from mcpjax.agents.player import Player
from mcpjax.learning.evolution import InnerLoop
from mcpjax.methods import scheme_of
from mcpjax.runs.request import Request
from mcpjax.task.engines import make_environment
from mcpjax.tasks.toys import CORNERS, Navigation
from tests import probes
from tests.learning.trainers import rewind

SMALL = {"evolution.population": 16, "ppo.envs": 10, "policy.hidden": [8], "eval.every": 0}
GENERATION = 17 * 4 * (10 * 20 + 20)
AT_THE_START = np.hstack([np.zeros((4, 2)), np.eye(4)])


def test_a_member_is_charged_for_exploring_and_the_agent_repeats_its_tests():
    settings = {"normalize": {"observations": False, "rewards": False}, "policy.initial_std": 1}
    config = Request.read("nav-evolution", settings).new_config(lambda: False)
    env = make_environment(config.task, "native")
    agent = scheme_of(config).stack(env.spaces).agent
    inner = InnerLoop(config.evolution, config.ppo, env, agent)
    genome = jax.jit(inner.new_genome)(jax.random.key(0))
    result = jax.device_get(jax.jit(inner.adapt)(genome, jax.random.PRNGKey(1), env.context.arrays))
    assert result.exploration_cost.min() > 0
    expected = result.stats.total_reward.sum() - 10 * result.exploration_cost.sum()
    assert result.fitness == pytest.approx(expected)
    assert not any("instinct" in name for name in result.adapted)

    params = inner.params(genome)
    for goal in range(4):
        params |= {f"adapted/{goal}/{name}": x[goal] for name, x in result.adapted.items()}
    stats, _ = Player(agent, env).play(params, 0, 4, goal=np.eye(4, dtype=np.float32))
    np.testing.assert_allclose(stats.total_reward, result.stats.total_reward, rtol=1e-4)

    timid = inner.params(genome | {"mlp/log_std/bias": np.full(2, -9.0, np.float32)})
    np.testing.assert_array_equal(timid["mlp/log_std/bias"], [0, 0])


def test_a_task_with_shared_state_is_refused(own_catalogue):
    class Counting(Navigation):
        def initial_shared(self):
            return {"steps": 0.0}

    with pytest.raises(mcpjax.UsageError, match="shared state, which evolution does not update"):
        mcpjax.train("nav-evolution", "run", task=Counting, steps=GENERATION, **SMALL)


def evolve(out, algorithm, method, generations):
    settings = SMALL | {"evolution.algorithm": algorithm, "safety.method": method}
    return mcpjax.train("nav-evolution", out, steps=generations * GENERATION, **settings)


def assert_has_learnt(run):
    fitness = [row["fitness"] for row in run.metrics]
    assert len(fitness) == 60
    assert np.median(fitness[-10:]) > np.median(fitness[:3]) + 5
    action, _ = run.policy().predict(AT_THE_START, deterministic=True)
    # Actions that took no notice of the goal would give 0.
    assert np.sum(action * CORNERS) > 0.05


@pytest.mark.slow
def test_an_evolution_strategy_raises_the_fitness_and_resumes():
    assert_has_learnt(run := evolve("run", "es", "instinct", 60))
    whole = probes.arrays(run)
    rewind(run)
    assert probes.arrays(evolve("run", "es", "instinct", 60)) == whole


@pytest.mark.slow
def test_a_genetic_algorithm_raises_the_fitness():
    assert_has_learnt(run := evolve("run", "ga", "penalty", 60))
    scores = mcpjax.evaluate(run, episodes=4)
    assert {"exploration_cost_mean", "cost_mean", "fitness_mean"} <= scores.keys()
