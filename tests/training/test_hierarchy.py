import jax
import jax.numpy as jnp
import numpy as np
import pytest

from mcpjax.agents.agent import Agent
from mcpjax.agents.rollout import as_numbers, rollout_metrics
from mcpjax.agents.selector import HierarchyAgent
from mcpjax.agents.source import Source
from mcpjax.training.hierarchy import Hierarchy
from tests import probes

KEY = jax.random.key(0)
RANDOM = np.random.default_rng(0)


def hierarchy(task, skills=3, **settings):
    """Three steps to a decision, over untrained skills. Also their arrays."""
    config = probes.config(skills="any", skill_steps=3, **settings)
    common = config.policy, config.normalize, task.spaces
    agent = HierarchyAgent(*common, Source(Agent(*common, skills), False), 3)
    return Hierarchy(config, task, agent), random_arrays(agent.frozen_shapes)


def random_arrays(shapes):
    arrays = {name: np.float32(RANDOM.normal(0, 0.5, shape)) for name, shape in shapes.items()}
    return arrays | {name: 1 + x**2 for name, x in arrays.items() if name.endswith("/var")}


@pytest.mark.parametrize(
    ("task", "last_discount"),
    [(probes.Constant(episode_steps=5), 0.25), (probes.Constant(9, lifetimes=(5,)), 0)],
    ids=["time limit", "termination"],
)
def test_a_decision_is_discounted_by_the_steps_really_taken(task, last_discount):
    method, frozen = hierarchy(task, ppo={"gamma": 0.5})
    _, taken = jax.jit(lambda: method.collect(method.init(KEY, frozen), KEY))()
    assert taken.reward[:4, 0].tolist() == [1.75, 1.5, 1.75, 1.5]
    assert taken.discount[:4, 0].tolist() == [0.125, last_discount] * 2
    assert taken.done[:4, 0].tolist() == [False, True] * 2
    metrics = as_numbers(jax.device_get(rollout_metrics(taken.extras)))
    assert (metrics["episode_return"], metrics["episode_length"], metrics["reward"]) == (5, 5, 1)
    assert method.steps_per_update == 8 * 8 * 3


@pytest.mark.parametrize("frames", [1, 2])
def test_the_agent_on_the_bare_task_does_what_training_did(frames):
    task = probes.Field(probes.FieldConfig())
    method, frozen = hierarchy(task, normalize={"frames": frames})
    agent, params = method.agent, random_arrays(method.agent.shapes) | frozen

    @jax.jit
    def both():
        episodes = method.init(KEY, frozen).episodes
        state = episodes.state.inner if frames > 1 else episodes.state
        obs, carry, skills = episodes.obs[:, -3:], agent.initial_carry(8), []
        for step in range(6):
            action, carry, extras = agent.act(params, carry, obs, jnp.full(8, step == 0), None)
            state, outcome = jax.vmap(task.step, (0, 0, None))(state, action, KEY)
            obs = outcome.obs
            skills.append(extras["skill"])
        for skill in skills[::3]:
            episodes, _ = method.dynamics(frozen, episodes, skill, KEY)
        return jnp.array(skills), obs, episodes.obs[:, -3:]

    skills, acted, trained = both()
    np.testing.assert_array_equal(skills, np.repeat(skills[::3], 3, axis=0))
    np.testing.assert_allclose(acted, trained, atol=1e-6)


def test_only_the_chosen_skill_is_computed():
    def operations(skills):
        task = probes.Field(probes.FieldConfig())
        method, frozen = hierarchy(task, skills, policy={"hidden": [256, 256]})
        lowered = jax.jit(method.agent.perform).lower(frozen, jnp.zeros((8, 3)), jnp.zeros(8, int))
        return lowered.cost_analysis()["flops"]

    assert operations(32) < 1.15 * operations(2)
