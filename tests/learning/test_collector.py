"""Whichever layer learns, without its noise the task meets the agent that is later used."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from mcpjax.learning.collector import LayerEnv, new_envs
from mcpjax.task.episodes import begin_all
from mcpjax.task.episodes import stacked
from mcpjax.methods.skills.features import Features, WithSkills
from tests import probes
from tests.agents.stacks import AGENTS, STACKS

KEY, ENVS, STEPS = jax.random.key(0), 4, 12


class Noiseless(LayerEnv):
    def choose(self, own, raw, command, key):
        features = self.layer.frozen_features(own, raw)
        mode = self.layer.distribution(own, self.layer.standardize(own, raw), features).mode()
        return mode, jnp.zeros(len(raw)), self.layer.act(features, command, mode)[0]


@pytest.mark.parametrize("name", list(STACKS)[6:])
def test_training_takes_the_actions_of_act(name):
    """The field shows the last action. Its episodes end in the midst of a selector's decision."""
    agent, field = AGENTS[name](), probes.Field(probes.FieldConfig(episode_steps=5))
    params, task = probes.random_arrays(agent.shapes), stacked(field, agent.frames)
    if agent.skill_space:
        task = WithSkills(field, agent.frames, agent.skill_space, Features(field, []))
    envs, latest = new_envs(agent, begin_all(task, ENVS, KEY)), slice(3 * agent.frames - 3, None)

    def act(carry, step):
        obs, first = step
        skill = obs[:, 3 : 3 + agent.skill_space.size] if agent.skills else None
        action, carry, _ = agent.act(params, carry, obs[:, :3], first, None, skill)
        return carry, action

    def acted_and_trained(layer):
        def step(envs, key):
            before, env = (
                envs.episodes,
                Noiseless(agent, task, layer, 0.9, int(layer.name == "instinct")),
            )
            raw, command = env.observe(params, envs, before.obs, before.length == 0)
            envs, taken = env.step(
                params, envs, env.choose(layer.own(params), raw, command, key)[0], key
            )
            return envs, ((before.obs[:, latest], before.length == 0), taken.outcome.obs[:, latest])

        _, (met, after) = jax.lax.scan(step, envs, jax.random.split(KEY, STEPS))
        return jax.lax.scan(act, agent.initial_carry(ENVS), met)[1], after[..., :2]

    layers = [layer for layer in agent.layers if not layer.memory_size]
    for acted, trained in jax.jit(lambda: list(map(acted_and_trained, layers)))():
        assert np.ptp(acted) > 0.1
        np.testing.assert_allclose(trained, acted, atol=1e-5)


@pytest.mark.parametrize("name", ["hierarchy", "instinct over continuous mcp skills"])
def test_a_selectors_decisions_are_the_steps_of_act(name):
    agent, field = AGENTS[name](), probes.Field(probes.FieldConfig())
    params, envs = probes.random_arrays(agent.shapes), new_envs(agent, begin_all(field, ENVS, KEY))

    def step(loop, first):
        state, obs, carry = loop
        action, carry, _ = agent.act(params, carry, obs, jnp.full(ENVS, first), None)
        state, outcome = jax.vmap(field.step, (0, 0, None))(state, action, KEY)
        return (state, outcome.obs, carry), outcome.obs

    start = envs.episodes.state, envs.episodes.obs, agent.initial_carry(ENVS)
    _, acted = jax.lax.scan(step, start, jnp.arange(STEPS) == 0)
    env = Noiseless(agent, field, agent.top, 0.9, hold=3)
    _, taken = jax.jit(lambda: env.collect(params, envs, STEPS // 3, KEY))()
    np.testing.assert_allclose(taken.batch.next_obs, acted[2::3], atol=1e-5)
