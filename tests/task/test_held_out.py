"""Evaluations are made on what training has not seen, and flatter no policy."""

import jax
import numpy as np
import pytest

import mcpjax
from mcpjax.agents.player import summary
from mcpjax.config.settings import task_config
from mcpjax.runs.request import Request
from mcpjax.task.attributes import make_instance
from mcpjax.task.environment import Pool
from mcpjax.task.episodes import EpisodeStats
from tests import probes

pytestmark = pytest.mark.usefixtures("own_catalogue")


class Slider(mcpjax.Task):
    mjcf = """<mujoco><worldbody><body><joint name="x" type="slide"/><geom size=".1"/></body>
    </worldbody><actuator><motor joint="x" ctrlrange="-1 1"/></actuator>
    <sensor><jointpos name="x" joint="x"/></sensor></mujoco>"""
    episode_steps = 2

    def start(self, state, key):
        return state.replace(qpos=jax.random.normal(key, (1,)))

    def observe(self, state):
        return {"place": state.sensors["x"], "mass": state.model.body_mass[1:]}

    def reward(self, before, action, after):
        return 1.0


@pytest.mark.parametrize("name", ["pooled", pytest.param("humanoid", marks=pytest.mark.slow)])
def test_each_pool_has_its_own_starts(name):
    class Pooled(Slider, name="pooled"):
        def randomize_model(self, model, random):
            model.body_mass[1] = random.uniform(1, 2)

    tasks = [probes.environment(name, pool=pool) for pool in (Pool.TRAINING, Pool.TEST)]
    trained, tested = (x.spaces.join(jax.jit(x.reset)(jax.random.PRNGKey(0))[1]) for x in tasks)
    assert np.sum(trained != tested) >= 2


@pytest.mark.slow
@pytest.mark.parametrize("name", ["place-cradle", "point-buttons", "ant-gather"])
def test_each_pool_has_its_own_layouts(name):
    task = make_instance(task_config(name, "native", {}).task)
    trained, tested = (task.load_data(np.random.default_rng(x)) for x in (Pool.TRAINING, Pool.TEST))
    assert not all(np.array_equal(trained[key][:8], tested[key][:8]) for key in trained)


@pytest.mark.slow
def test_the_first_level_of_a_curriculum_does_not_choose_the_best_policy():
    class Levels(Slider, name="levels"):
        def start(self, state, key):
            return state.replace(persistent={"level": state.persistent.get("level", 0.0) + 1})

    run = probes.train(
        "run", task={"name": "levels"}, steps=128, eval={"every": 64}, engine="native"
    )
    assert probes.arrays(run, "best") == probes.arrays(run, "latest")


@pytest.mark.parametrize(("reward", "expected"), [(-1, [-10, -10]), (1, [10, 2])])
def test_a_blow_up_escapes_no_negative_rewards(reward, expected):
    returns, lengths, second = reward * np.array([10.0, 2]), np.array([10, 3]), np.arange(2) == 1
    stats = EpisodeStats(returns, lengths, None, second, second, np.zeros(2), None, {}, {})
    scores = summary(stats, probes.environment("constant", episode_steps=10))
    assert (scores["return_mean"], scores["return_std"]) == (np.mean(expected), np.std(expected))


@pytest.mark.parametrize(("recipe", "steps"), [("stack-flat", 250), ("ant-hierarchy", 1000)])
def test_a_recipe_is_evaluated_on_whole_episodes(recipe, steps):
    task = Request.read(recipe, {}).new_config(lambda: False).task
    assert task.training_episode_steps < steps == task.reference().episode_steps
    assert task.reference().training_episode_steps == 0
