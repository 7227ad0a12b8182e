import jax
import numpy as np
import pytest

from mcpjax.agents.agent import Agent
from mcpjax.agents.policy import PolicyLayer
from mcpjax.agents.selector import Selector
from mcpjax.learning.rollout import as_numbers, rollout_metrics
from mcpjax.spaces import Skills
from mcpjax.task.engines import make_environment
from tests import probes
from tests.agents.stacks import frozen
from tests.learning.trainers import KEY, collect, trainer_of


def hierarchy(skills=3, **settings):
    """Three steps to a decision, over untrained skills. Return its config, agent and arrays."""
    config = probes.config(skills="any", skill_steps=3, **settings)
    spaces = make_environment(config.task, "native").spaces
    common = {"policy": config.policy, "normalize": config.normalize, "spaces": spaces}
    below = frozen(PolicyLayer(**common, skills=Skills(skills)), 0)
    agent = Agent(spaces, [Selector(**common, skills=Skills(skills), hold=3), below])
    return config, agent, probes.random_arrays(below.stored(below.shapes))


@pytest.mark.parametrize(
    ("task", "last_discount"),
    [({"episode_steps": 5}, 0.25), ({"episode_steps": 9, "lifetimes": [5]}, 0)],
    ids=["time limit", "termination"],
)
def test_a_decision_is_discounted_by_the_steps_really_taken(task, last_discount):
    trainer = trainer_of(*hierarchy(task=task | {"name": "constant"}, ppo={"gamma": 0.5}))

    @jax.jit
    def collected():
        rollout = collect(trainer, trainer.init(KEY), "selector")
        return rollout, rollout_metrics(rollout, {})

    rollout, metrics = jax.device_get(collected())
    assert rollout.steps.reward[:4, 0].tolist() == [1.75, 1.5, 1.75, 1.5]
    assert rollout.steps.discount[:4, 0].tolist() == [0.125, last_discount] * 2
    assert rollout.transitions.done[:4, 0].tolist() == [False, True] * 2
    metrics = as_numbers(metrics)
    assert (metrics["episode_return"], metrics["episode_length"], metrics["reward"]) == (5, 5, 1)
    assert trainer.course.steps_per_update == 8 * 8 * 3


def test_only_the_chosen_skill_is_computed():
    def operations(skills):
        _, agent, given = hierarchy(skills, task={"name": "field"}, policy={"hidden": [256, 256]})
        layer, obs = agent.layers[1], agent.spaces.split(np.zeros((8, 3)))
        perform = jax.jit(lambda own, obs, skill: layer.step(own, {}, obs, skill, None)[0].command)
        return perform.lower(layer.own(given), obs, np.zeros((8, skills))).cost_analysis()["flops"]

    assert operations(32) < 1.15 * operations(2)
