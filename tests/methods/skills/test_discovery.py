"""Skills on a field, where the action is the velocity."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from mcpjax.learning.rollout import as_rows
from tests import probes

KEY = jax.random.key(0)


def discovery(*choices, **settings):
    config = probes.config(**probes.on_field(*choices, **settings))
    policy = dataclasses.replace(config.policy, squash=config.learner_name == "sac")
    return probes.trainer(dataclasses.replace(config, policy=policy))


def learnt_velocities(method, updates):
    """A row for each skill, and the last update's figures."""

    @jax.jit
    def train():
        left = jnp.arange(updates, dtype=float)[::-1]
        state, metrics = jax.lax.scan(method.update, method.init(KEY), left)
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


@pytest.mark.parametrize("learner", ["ppo", "sac"])
def test_no_goal_is_seen_and_neither_the_tasks_reward_nor_a_blow_up_pays(learner):
    method = discovery("masks", learner, discovery={"skills": 2, "window": 1})
    assert [group.name for group in method.agent.top.inputs.groups] == ["velocity", "skill"]

    @jax.jit
    def labelled():
        state, label = method.init(KEY), method.phases["policy"].objectives.label
        rows = as_rows(method.collect("policy", state, KEY)[1].batch)
        changes = ({}, {"reward": rows.reward + 100}, {"diverged": ~rows.diverged})
        return state.params, [label(state.params, rows._replace(**x))[0] for x in changes]

    params, (usual, richer, diverged) = labelled()
    np.testing.assert_array_equal(usual, richer)
    assert usual.any() and not diverged.any()
    assert np.abs(params["mlp/mean/kernel"]).max() > 0.03, "each skill starts its own way"


def test_skills_with_the_same_mask_learn_to_go_both_ways():
    named = {"masks": "named", "named_masks": ["xy[0]"] * 8, "skills": 8}
    rate = {"learning_rate": 0.003}
    velocities, _ = learnt_velocities(discovery("masks", discovery=named, ppo=rate), 100)
    assert np.abs(velocities[:, 0]).mean() > 2 * np.abs(velocities[:, 1]).mean()
    assert velocities[:, 0].min() < -0.5 and velocities[:, 0].max() > 0.5


def test_reaching_the_tasks_goal_is_no_fall():
    class Ending(probes.Field):
        def step(self, state, action, key):
            state, step = super().step(state, action, key)
            return state, step._replace(terminated=True, metrics={"success": action[0]})

    task = probes.trainer(config := probes.config(**probes.on_field()), Ending(config.task)).task
    state, _ = task.reset(KEY)
    assert [bool(task.step(state, x * np.ones(2), KEY)[1].terminated) for x in (0, 1)] == [1, 0]
