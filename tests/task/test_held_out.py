"""Evaluations are made on what training has not seen, and flatter no policy."""

import jax
import numpy as np
import pytest

import mcpjax
from mcpjax.task.episodes import EpisodeStats
from mcpjax.runs.request import Request
from mcpjax.config.settings import task_config
from mcpjax.evaluation import evaluators
from mcpjax.task.environment import Pool
from mcpjax.task.engines import make_task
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


@pytest.mark.parametrize(
    "name", ["place-cradle", "humanoid", "point-buttons", "ant-gather", "pooled"]
)
def test_each_pool_has_its_own_starts(name):
    class Pooled(Slider, name="pooled"):
        def randomize_model(self, model, random):
            model.body_mass[1] = random.uniform(1, 2)

    config, key = task_config(name, "native", {}).task, jax.random.PRNGKey(0)
    tasks = [make_task(config, "native", pool) for pool in (Pool.TRAINING, Pool.TEST)]
    trained, tested = (jax.jit(task.reset)(key)[1] for task in tasks)
    assert np.sum(trained != tested) >= 2


def test_the_best_policy_is_chosen_on_one_pool_and_tested_on_another(monkeypatch):
    pools = []

    def noting(config, engine, pool):
        pools.append(pool)
        return make_task(config, engine, pool)

    monkeypatch.setattr(evaluators, "make_task", noting)
    mcpjax.evaluate(probes.train("run", steps=64))
    assert pools == [Pool.VALIDATION, Pool.TEST]


def test_the_first_level_of_a_curriculum_does_not_choose_the_best_policy():
    class Levels(Slider, name="levels"):
        def start(self, state, key):
            return state.replace(persistent={"level": state.persistent.get("level", 0.0) + 1})

    run = probes.train("run", task={"name": "levels"}, steps=128, eval={"every": 64})
    assert probes.arrays(run, "best") == probes.arrays(run, "latest")


@pytest.mark.parametrize(("reward", "expected"), [(-1, [-10, -10]), (1, [10, 2])])
def test_a_blow_up_escapes_no_negative_rewards(reward, expected):
    stats = EpisodeStats(
        reward * np.array([10.0, 2]), np.array([10, 3]), np.array([False, True]), *[None] * 5
    )
    assert evaluators.with_blow_ups_charged(stats, 10).tolist() == expected


@pytest.mark.parametrize(("recipe", "steps"), [("stack-flat", 250), ("ant-hierarchy", 1000)])
def test_a_recipe_is_evaluated_on_whole_episodes(recipe, steps):
    task = Request.read(recipe, {}).new_config(lambda: False).task
    assert task.training_episode_steps < steps == task.reference().episode_steps
    assert task.reference().training_episode_steps == 0
