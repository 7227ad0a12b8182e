import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import mcpjax
from mcpjax.config.sections import ImitationConfig
from mcpjax.config.catalogue import AntGatherConfig
from mcpjax.errors import UsageError
from mcpjax.runs.folder import RunFolder
from mcpjax.runs.policies import load_policy
from mcpjax.tasks.ant_arenas import AntGather
from mcpjax.learning.teacher import Advice, from_run, from_script
from mcpjax.learning.teacher import with_demonstrated_starts
from tests import probes

OBS = np.array([[50.0, 1.0], [150.0, 1.0], [50.0, -1.0], [150.0, -1.0]])
QUICK = {"ppo.envs": 32, "ppo.gamma": 0.5, "imitation.learning_rate": 0.02, "eval.every": 0}


class Contrary(mcpjax.Teacher, name="contrary"):
    """The opposite of what the task pays for."""

    def act(self, obs):
        return -0.5 * obs["goal"] - 0.2 * (obs["state"] - 100) / 50


class East(mcpjax.Teacher, name="east"):
    skills = ("east", "north")

    def act(self, obs):
        return [1.0, 0.0]

    def perform(self, obs, skill):
        return 0.8 * jnp.eye(2)[skill]


def actions(run):
    return run.policy("latest").predict(OBS, deterministic=True)[0][:, 0]


def test_a_student_follows_its_teacher_and_then_its_reward():
    settings = QUICK | {"imitation.script": "contrary", "imitation.steps": 20_000}
    settings |= {"ppo.schedule": "constant", "ppo.learning_rate": 0.01}
    run = probes.train("run", steps=20_000, **settings)
    np.testing.assert_allclose(actions(run), [-0.3, -0.7, 0.7, 0.3], atol=0.05)
    assert run.metrics[-1]["entropy"] == pytest.approx(run.metrics[0]["entropy"], abs=0.02)

    taught = {"steps": 20_000, "teacher": run, "imitation.steps": 20_000}
    for pupil in probes.train("pupils", seeds=2, **taught | QUICK):
        np.testing.assert_allclose(actions(pupil), actions(run), atol=0.05)

    run = probes.train("run", steps=70_000, **settings)
    np.testing.assert_allclose(actions(run), [0.3, 0.7, -0.7, -0.3], atol=0.15)
    assert run.metrics[-1]["imitation_loss"] == 0


def test_episodes_start_along_the_teachers():
    imitation = {"script": "east", "starts": 0.25, "horizon": 5}
    config = probes.config(task={"name": "field"}, imitation=imitation)
    task = probes.Field(config.task)
    task = with_demonstrated_starts(task, from_script(config, task.spaces), config.imitation)
    (xy, goal), obs = jax.vmap(task.reset)(jax.random.split(jax.random.key(0), 2000))
    assert set(xy[:, 0].tolist()) == {0, 1, 2, 3, 4, 5}
    assert np.mean(xy[:, 0] > 0) == pytest.approx(0.25, abs=0.03)
    np.testing.assert_array_equal(obs, np.c_[xy[:, 0] > 0, xy[:, 1], goal])


def test_a_script_teaches_its_skills():
    imitation = {"script": "east", "steps": 10_000, "starts": 0.5}
    discovery = {"objective": "teacher", "skills": 2}
    run = probes.train(
        "run",
        task={"name": "field"},
        steps=10_000,
        imitation=imitation,
        discovery=discovery,
        **QUICK,
    )
    action, _ = run.policy().predict(np.zeros((2, 3)), deterministic=True, skill=np.arange(2))
    np.testing.assert_allclose(action, 0.8 * np.eye(2), atol=0.1)


@pytest.mark.parametrize("use", [{"steps": 64}, {"starts": 0.5}])
def test_a_teachers_nan_stops_the_run(use):
    type("Broken", (Contrary,), {"act": lambda self, obs: jnp.sqrt(obs["goal"])}, name="broken")
    with pytest.raises((UsageError, mcpjax.TrainingError), match=r"^Broken\.act gave NaN"):
        probes.train("run", imitation={"script": "broken"} | use, eval={"every": 0})


def test_a_hierarchy_holds_its_skill_while_it_teaches(selecting):
    stored = load_policy(RunFolder.open(selecting), "best")
    advice = from_run("selecting", stored.agent, stored.params, probes.Field.spaces)
    obs = jnp.zeros((7, 1, 3)).at[:, 0, 2].set(-1).at[0, 0, 2].set(1)
    action = advice.along(obs, jnp.arange(7)[:, None] == 0)
    assert np.sign(action[:, 0, 0]).tolist() == [1] * 5 + [-1] * 2


def test_a_start_from_a_teacher_resets_the_tasks_clock():
    task = AntGather(AntGatherConfig(episode_steps=3), "native")
    still = Advice("Still", lambda carry, obs, first: (jnp.zeros((len(obs), 8)), carry))
    task = with_demonstrated_starts(task, still, ImitationConfig(starts=1))
    state, obs = task.reset(jax.random.key(0))
    assert state.steps == obs[-1] == 0


def test_an_edited_script_does_not_resume():
    settings = {"imitation": {"script": "edited", "steps": 64}, "eval.every": 0}
    type("Edited", (Contrary,), {}, name="edited")
    probes.train("run", steps=64, **settings)
    type("Edited", (Contrary,), {"act": lambda self, obs: obs["goal"]}, name="edited")
    with pytest.raises(UsageError, match="the code of the teacher's act differs"):
        probes.train("run", steps=128, **settings)


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (
            lambda obs: jnp.zeros(3),
            "Bad.act must return an action of the shape (1,), and gave (3,)",
        ),
        (lambda obs: None, "and gave None"),
        (lambda obs: obs["gaol"], "reads 'gaol', and the task's observation has state, goal"),
        (lambda obs: [1.0] if obs["goal"][0] > 0 else [0.0], "use jnp.where"),
        (lambda obs: np.sign(obs["goal"]), "Bad.act passes a traced array to NumPy"),
    ],
)
def test_a_faulty_script_is_refused(act, message, tmp_path):
    type("Bad", (mcpjax.Teacher,), {"act": staticmethod(act)}, name="bad")
    with pytest.raises(UsageError, match=re.escape(message)):
        probes.train("run", imitation={"script": "bad", "steps": 64})
    assert not list(tmp_path.glob("run/*.*"))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"imitation.steps": 64}, "needs a teacher"),
        ({"imitation.script": "contrary"}, "has no use yet"),
        ({"imitation.script": "contray", "imitation.steps": 64}, "contrary"),
        ({"imitation.script": "arm", "imitation.steps": 64}, "is for stack-2-bricks"),
        ({"imitation.script": "contrary", "imitation.steps": 64, "policy.squash": True}, "squash"),
        ({"teacher": "pretrained:ant-mcp", "imitation.starts": 1}, "size 8, and the task takes 1"),
        ({"teacher": "pretrained:ant-skills", "imitation.starts": 1}, "must be told a skill"),
        (
            {"task.name": "navigation", "evolution.algorithm": "es", "imitation.script": "arm"},
            "either evolution.algorithm or imitation.script",
        ),
        ({"discovery.objective": "teacher"}, "by imitation alone"),
    ],
)
def test_settings_that_cannot_work(settings, message):
    with pytest.raises(UsageError, match=message):
        probes.train("run", **settings)
