"""What a rollout holds in skill discovery. The field's position is the sum of its actions."""

import jax
import numpy as np
import pytest

from mcpjax.learning.collector import Collector, SkillDraws
from mcpjax.methods.skills.features import Features
from tests import probes
from tests.agents.stacks import AGENTS
from tests.learning.trainers import KEY


def collected(episode_steps, redraw_steps):
    """Return 90 steps of 32 environments, and the skills in their inputs before and after."""
    agent = AGENTS["squashed skills, two frames"]()
    env = probes.environment("field", episode_steps=episode_steps)
    draws = SkillDraws(redraw_steps, Features(env, ["xy", "velocity[0]"]).read)
    collector = Collector(agent, env, agent.top, 0.9, skills=draws)
    collect = jax.jit(lambda params: collector.collect(params, collector.begin(32, KEY), 90))
    steps = jax.device_get(collect(probes.random_arrays(agent.shapes))[1].steps)
    return steps, *(x[..., -4:].argmax(axis=-1) for x in (steps.obs, steps.next_obs))


def test_each_episode_draws_a_skill_and_no_step_spans_a_reset():
    steps, skill, next_skill = collected(3, 0)
    skills = skill.reshape(30, 3, 32)
    assert (skills == skills[:, :1]).all() and set(skills[:, 0, 0]) == {0, 1, 2, 3}
    np.testing.assert_array_equal(next_skill, skill)
    moved = steps.next_features - steps.features
    np.testing.assert_allclose(moved[..., :2], steps.action, atol=1e-5)
    np.testing.assert_allclose(moved[..., 2], steps.action_change[..., 0], atol=1e-5)
    assert not steps.features[::3].any() and not steps.obs[::3, :, :4].any()
    history = np.concatenate([steps.obs[..., 2:4], steps.action], axis=-1)
    np.testing.assert_allclose(steps.next_obs[..., :4], history, atol=1e-6)


@pytest.mark.slow
def test_a_skill_lasts_redraw_steps_on_average():
    _, skill, next_skill = collected(1000, 5)
    np.testing.assert_array_equal(next_skill[:-1], skill[1:])
    # A quarter of the draws give the same skill again.
    assert np.mean(skill != next_skill) == pytest.approx(0.75 / 5, abs=0.02)
