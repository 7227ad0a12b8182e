"""Skills on a field, where the action is the velocity."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from mcpjax.agents.agent import Agent
from mcpjax.training.choice import make_method
from tests import probes

KEY = jax.random.key(0)


def discovery(*choices, **settings):
    config = probes.config(**probes.on_field(*choices, **settings))
    policy = dataclasses.replace(config.policy, squash=config.learner_name == "sac")
    agent = Agent(policy, config.normalize, probes.Field.spaces, config.discovery.skills)
    return make_method(config, probes.Field(config.task), agent)


def learnt_velocities(method, updates):
    """A row for each skill, and the last update's figures."""

    @jax.jit
    def train():
        left = jnp.arange(updates, dtype=float)[::-1]
        state, metrics = jax.lax.scan(method.update, method.init(KEY, {}), left)
        params, skills = method.params(state), jnp.arange(method.agent.skills)
        obs = jnp.zeros((len(skills), 3)).at[:, 2].set(1)
        for _ in range(2):
            obs = obs.at[:, :2].set(method.agent.act(params, None, obs, None, None, skills)[0])
        return obs[:, :2], jax.tree.map(lambda x: x[-1], metrics)

    return jax.device_get(train())


@pytest.mark.parametrize("learner", ["ppo", "sac"])
def test_mutual_information_sends_each_skill_its_own_way(learner):
    settings = {"ppo.envs": 32, "ppo.learning_rate": 0.01, "sac.learning_rate": 0.01}
    settings |= {"sac.buffer_size": 4000, "sac.gamma": 0.8, "normalize.warmup_steps": 64}
    velocities, metrics = learnt_velocities(discovery("mi", learner, **settings), 200)
    apart = np.linalg.norm(velocities[:, None] - velocities[None], axis=-1)
    assert apart[np.triu_indices(4, 1)].min() > 0.4
    assert metrics["skill_accuracy"] > 0.85 and 1 < metrics["skill_reward"] <= np.log(4)


def test_a_mask_skill_moves_its_own_feature_alone():
    masks = {"discovery.skills": 2, "discovery.window": 1}
    method = discovery("masks", **masks, ppo={"envs": 32, "learning_rate": 0.01})
    np.testing.assert_allclose(np.abs(learnt_velocities(method, 150)[0]), np.eye(2), atol=0.2)


def test_the_agent_acts_as_training_did_and_the_tasks_reward_is_unused():
    method = discovery(normalize={"frames": 2})

    @jax.jit
    def collect():
        state = method.init(KEY, {})
        taken = method.collect(state, KEY)[1]
        inputs, skill, _, _ = method.task.split(taken.obs[-1])
        trained = method.ppo.behaviour(state.learner, inputs).mode().clip(-1, 1)
        arguments = inputs[:, :3], inputs[:, 3:6], jnp.zeros(8, bool), None, skill.argmax(axis=1)
        acted = method.agent.act(method.params(state), *arguments)[0]
        rewards = (taken.reward, taken.reward + 100)
        relabelled = [method.relabel(state.rewarder, taken._replace(reward=r))[0] for r in rewards]
        return trained, acted, [each.reward for each in relabelled]

    trained, acted, rewards = collect()
    np.testing.assert_allclose(acted, trained, atol=1e-7)
    np.testing.assert_array_equal(*rewards)


def test_skills_with_the_same_mask_learn_to_go_both_ways():
    named = {"masks": "named", "named_masks": ["xy[0]"] * 8, "skills": 8}
    rate = {"learning_rate": 0.003}
    velocities, _ = learnt_velocities(discovery("masks", discovery=named, ppo=rate), 100)
    assert np.abs(velocities[:, 0]).mean() > 2 * np.abs(velocities[:, 1]).mean()
    assert velocities[:, 0].min() < -0.5 and velocities[:, 0].max() > 0.5
