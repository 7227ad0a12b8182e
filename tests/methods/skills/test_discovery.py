"""Skills on a field, where the action is the velocity."""

import jax
import numpy as np
import pytest

from mcpjax.task.episodes import begin, take_step
from tests import probes
from tests.learning.trainers import KEY, act, collect, trained


def discovery(objective, learner="ppo", **settings):
    settings |= {"policy.squash": learner == "sac"}
    return probes.trainer(probes.config(**probes.on_field(objective, learner, **settings)))


def learnt_velocities(trainer, updates):
    """Return a row for each skill, and the last update's metrics."""
    (state, rows), agent = trained(trainer, updates), trainer.course.agent
    obs, skills = np.float32([[0, 0, 1]] * agent.skills), np.arange(agent.skills)
    for _ in range(2):
        obs[:, :2] = act(agent, state.params, obs, skill=skills)[0]
    return obs[:, :2], rows[-1]


@pytest.mark.parametrize("learner", ["ppo", "sac"])
@pytest.mark.slow
def test_mutual_information_sends_each_skill_its_own_way(learner):
    settings = {"ppo.envs": 32, "ppo.learning_rate": 0.01, "sac.learning_rate": 0.01}
    settings |= {"sac.buffer_size": 4000, "sac.gamma": 0.8, "normalize.warmup_steps": 64}
    velocities, metrics = learnt_velocities(discovery("mi", learner, **settings), 200)
    apart = np.linalg.norm(velocities[:, None] - velocities[None], axis=-1)
    assert apart[np.triu_indices(4, 1)].min() > 0.4
    assert metrics["skill_accuracy"] > 0.85 and 1 < metrics["skill_reward"] <= np.log(4)


@pytest.mark.slow
def test_a_mask_skill_moves_its_own_feature_alone():
    masks = {"discovery.skills": 2, "discovery.window": 1}
    trainer = discovery("masks", **masks, ppo={"envs": 32, "learning_rate": 0.01})
    np.testing.assert_allclose(np.abs(learnt_velocities(trainer, 150)[0]), np.eye(2), atol=0.2)


def test_skills_see_no_goal_and_earn_nothing_from_the_tasks_reward_or_a_blow_up():
    trainer = discovery("masks", discovery={"skills": 2, "window": 1})
    assert [group.name for group in trainer.course.agent.top.inputs.groups] == ["velocity", "skill"]

    @jax.jit
    def labelled():
        state, label = trainer.init(KEY), trainer.jobs["policy"].objectives.label
        rows = collect(trainer, state).rows
        changes = ({}, {"reward": rows.reward + 100}, {"diverged": ~rows.diverged})
        return state.params, [label(state.params, rows._replace(**x))[0] for x in changes]

    params, (usual, richer, diverged) = labelled()
    np.testing.assert_array_equal(usual, richer)
    assert usual.any() and not diverged.any()
    assert np.abs(params["mlp/mean/kernel"]).max() > 0.03, "each skill starts its own way"


@pytest.mark.slow
def test_skills_with_the_same_mask_learn_to_go_both_ways():
    named = {"masks": "named", "named_masks": ["xy[0]"] * 8, "skills": 8}
    rate = {"learning_rate": 0.003}
    velocities, _ = learnt_velocities(discovery("masks", discovery=named, ppo=rate), 100)
    assert np.abs(velocities[:, 0]).mean() > 2 * np.abs(velocities[:, 1]).mean()
    assert velocities[:, 0].min() < -0.5 and velocities[:, 0].max() > 0.5


class Ending(probes.Field, name="ending"):
    def terminated(self, state):
        return state.step_count > 0

    def log_metrics(self, state):
        return {"success": state.action[0]}


def test_reaching_the_tasks_goal_is_no_fall():
    env = discovery("mi", task={"name": "ending"}).course.env
    step = jax.jit(lambda action: take_step(env, begin(env, KEY), action)[1].outcome.terminated)
    assert [bool(step(np.full(2, x))) for x in (0.0, 1.0)] == [True, False]
