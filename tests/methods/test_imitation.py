import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import mcpjax
from mcpjax.errors import UsageError
from mcpjax.learning.teacher import from_run
from mcpjax.runs.folder import RunFolder
from mcpjax.runs.policies import load_policy
from mcpjax.task.episodes import begin_all, episode_keys
from tests import probes
from tests.agents.stacks import AGENTS
from tests.learning.trainers import act, trained

OBS = np.array([[50.0, 1.0], [150.0, 1.0], [50.0, -1.0], [150.0, -1.0]])
QUICK = {"ppo.envs": 32, "ppo.gamma": 0.5, "imitation.learning_rate": 0.02, "eval.every": 0}


class Contrary(mcpjax.Teacher, name="contrary"):
    """The opposite of what the task rewards."""

    def act(self, obs):
        return -0.5 * obs["goal"] - 0.2 * (obs["state"] - 100) / 50


class East(mcpjax.Teacher, name="east"):
    skills = ("east", "north")

    def act(self, obs):
        return [1.0, 0.0]

    def perform(self, obs, skill):
        return 0.8 * jnp.eye(2)[skill]


def test_a_student_follows_its_teacher_and_then_its_reward():
    settings = QUICK | {"imitation.script": "contrary", "imitation.steps": 80 * 256}
    settings |= {"ppo.schedule": "constant", "ppo.learning_rate": 0.01}
    trainer = probes.trainer(probes.config(**settings))
    state, rows = trained(trainer, 80)
    action, _ = act(trainer.course.agent, state.params, OBS)
    np.testing.assert_allclose(action[:, 0], [-0.3, -0.7, 0.7, 0.3], atol=0.05)
    assert rows[-1]["entropy"] == pytest.approx(rows[0]["entropy"], abs=0.02)
    state, rows = trained(trainer, 280)
    action, _ = act(trainer.course.agent, state.params, OBS)
    np.testing.assert_allclose(action[:, 0], [0.3, 0.7, -0.7, -0.3], atol=0.15)
    assert rows[-1]["imitation_loss"] == 0


@pytest.mark.slow
def test_a_run_teaches(finished):
    settings = QUICK | {"teacher": finished, "imitation.steps": 80 * 256}
    state, _ = trained(trainer := probes.trainer(probes.config(**settings)), 80)
    expected, _ = finished.policy().predict(OBS, deterministic=True)
    np.testing.assert_allclose(act(trainer.course.agent, state.params, OBS)[0], expected, atol=0.01)


def test_ppo_goes_on_with_a_low_learning_rate_unless_one_is_given():
    settings = {"imitation.script": "contrary", "imitation.steps": 64}
    assert probes.config(**settings).ppo.learning_rate == 1e-4
    assert probes.config(**settings, ppo={"learning_rate": 0.01}).ppo.learning_rate == 0.01


@pytest.mark.parametrize("limit", [0, 2])
def test_episodes_start_along_the_teachers(limit):
    imitation = {"script": "east", "starts": 0.25, "horizon": 5}
    task = {"name": "field", "training_episode_steps": limit}
    course = probes.trainer(probes.config(task=task, imitation=imitation)).course
    begin = jax.jit(
        lambda arrays: begin_all(course.env.given(arrays=arrays), episode_keys(0, 2000))
    )
    episodes = jax.device_get(begin(course.arrays()))
    x = episodes.state.extras["xy"][:, 0]
    assert set(x.tolist()) == {0, 1, 2, 3, 4, 5}
    assert np.mean(x > 0) == pytest.approx(0.25, abs=0.03)
    np.testing.assert_array_equal(episodes.obs["velocity"], np.c_[x > 0, 0 * x])
    assert not episodes.state.step_count.any(), "a task's clock starts anew"


@pytest.mark.slow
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
@pytest.mark.slow
def test_a_teachers_nan_stops_the_run(use):
    type("Broken", (Contrary,), {"act": lambda self, obs: jnp.sqrt(obs["goal"])}, name="broken")
    with pytest.raises((UsageError, mcpjax.TrainingError), match=r"^Broken\.act returned NaN"):
        probes.train("run", imitation={"script": "broken"} | use, eval={"every": 0})


@pytest.mark.slow
def test_a_hierarchy_holds_its_skill_while_it_teaches(selecting):
    stored = load_policy(RunFolder.open(selecting), "best")
    advice = from_run("selecting", stored.agent, stored.params, stored.agent.spaces)
    obs = {"velocity": np.zeros((7, 1, 2)), "goal": np.reshape([1.0] + [-1.0] * 6, (7, 1, 1))}
    action = advice.along(obs, np.arange(7)[:, None] == 0)
    assert np.sign(action[:, 0, 0]).tolist() == [1] * 5 + [-1] * 2


def test_skills_are_no_teacher():
    agent = AGENTS["continuous skills"]()
    with pytest.raises(UsageError, match="must be told a skill"):
        from_run("skills", agent, {}, agent.spaces)


@pytest.mark.slow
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
            "Bad.act must return an action of the shape (1,), but it returned (3,)",
        ),
        (lambda obs: None, "but it returned None"),
        (lambda obs: obs["gaol"], "reads 'gaol', but the observation's groups are state, goal"),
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
        ({"imitation.script": "contrary"}, "is set, but nothing uses it"),
        ({"imitation.script": "contray", "imitation.steps": 64}, "contrary"),
        ({"imitation.script": "arm", "imitation.steps": 64}, "is for stack-2-bricks"),
        ({"imitation.script": "contrary", "imitation.steps": 64, "policy.squash": True}, "squash"),
        (
            {"teacher": "pretrained:ant-mcp", "imitation.starts": 1},
            "size 8, but the task expects size 1",
        ),
        (
            {
                "task.name": "navigation",
                "evolution.algorithm": "es",
                "imitation.script": "east",
                "imitation.steps": 64,
            },
            "either evolution.algorithm or imitation.script",
        ),
        ({"discovery.objective": "teacher"}, "by imitation alone"),
    ],
)
def test_settings_that_cannot_work(settings, message):
    with pytest.raises(UsageError, match=message):
        probes.train("run", **settings)
