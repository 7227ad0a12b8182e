import jax
import jax.numpy as jnp
import pytest

from mcpjax.agents.agent import Agent, Flow
from mcpjax.agents.policy import Policy
from mcpjax.learning.rollout import as_numbers, rollout_metrics
from mcpjax.agents.selector import Selector
from mcpjax.agents.agent import frozen
from mcpjax.spaces import Skills
from mcpjax.learning.trainer import Trainer
from tests import probes

KEY = jax.random.key(0)


def hierarchy(task, skills=3, **settings):
    """Three steps to a decision, over untrained skills. Also their arrays."""
    config = probes.config(skills="any", skill_steps=3, **settings)
    common = {"policy": config.policy, "normalize": config.normalize, "spaces": task.spaces}
    below = frozen(Policy(**common, skills=Skills(skills)), 0)
    agent = Agent(task.spaces, [Selector(**common, skills=Skills(skills), hold=3), below])
    return Trainer(config, task, agent), probes.random_arrays(below.stored(below.shapes))


@pytest.mark.parametrize(
    ("task", "last_discount"),
    [(probes.Constant(episode_steps=5), 0.25), (probes.Constant(9, lifetimes=(5,)), 0)],
    ids=["time limit", "termination"],
)
def test_a_decision_is_discounted_by_the_steps_really_taken(task, last_discount):
    method, given = hierarchy(task, ppo={"gamma": 0.5})
    _, taken = jax.jit(lambda: method.collect("selector", method.init(KEY, given), KEY))()
    assert taken.batch.reward[:4, 0].tolist() == [1.75, 1.5, 1.75, 1.5]
    assert taken.batch.discount[:4, 0].tolist() == [0.125, last_discount] * 2
    assert taken.steps.done[:4, 0].tolist() == [False, True] * 2
    metrics = as_numbers(jax.device_get(rollout_metrics(taken)))
    assert (metrics["episode_return"], metrics["episode_length"], metrics["reward"]) == (5, 5, 1)
    assert method.steps_per_update == 8 * 8 * 3


def test_only_the_chosen_skill_is_computed():
    def operations(skills):
        task = probes.Field(probes.FieldConfig())
        method, given = hierarchy(task, skills, policy={"hidden": [256, 256]})
        flow, below = Flow(jnp.zeros((8, skills)), {}, {}), method.agent.layers[1:]
        perform = jax.jit(lambda *arrays: method.agent.through(below, *arrays).command)
        lowered = perform.lower(given, jnp.zeros((8, 3)), None, flow)
        return lowered.cost_analysis()["flops"]

    assert operations(32) < 1.15 * operations(2)
