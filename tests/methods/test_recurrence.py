"""Policies with a memory, on a task that cannot be solved without one."""

import jax
import jax.numpy as jnp
import numpy as np
import onnxruntime
import pytest

import mcpjax
from mcpjax.cli.main import main
from tests import probes


class Cue(probes.Probe):
    """A sign is shown in the first step, and the action of the fourth step should repeat it."""

    unnormalized_groups = ("cue",)

    def start(self, state, key):
        return state.replace(extras={"cue": jax.random.rademacher(key, (), jnp.float32)})

    def observe(self, state):
        shown = state.extras["cue"] * (state.step_count == 0)
        return {"cue": shown, "time": state.step_count, "privileged": state.extras["cue"]}

    def reward(self, before, action, after):
        return (after.step_count == 4) * action[0] * after.extras["cue"]

    def terminated(self, state):
        return state.step_count == 4


LEARNING = {"task": Cue, "steps": 12_800, "ppo.envs": 16, "ppo.learning_rate": 0.01}
LEARNING |= {"eval.every": 12_800, "eval.episodes": 256}
GRU, HISTORY = {"policy.gru_size": 8}, {"normalize.frames": 4, "normalize.history_groups": ["cue"]}


def last_return(run):
    return run.metrics[-1]["eval_return"]


def test_a_plain_network_cannot_learn_it():
    assert last_return(probes.train("run", **LEARNING)) < 0.2


@pytest.mark.parametrize(("memory", "state_size"), [(GRU, 8), (HISTORY, 3)])
def test_a_memory_learns_it_and_works_in_predict_and_onnx(memory, state_size):
    run = probes.train("run", **LEARNING, **memory)
    assert last_return(run) > 0.9
    policy, session = run.policy(), onnxruntime.InferenceSession(mcpjax.export(run, "a.onnx"))
    state, exported = None, np.zeros((2, state_size), np.float32)
    for cues in ((1, -1), (-1, 1)):
        for time in range(4):
            obs, first = np.float32([[x * (time == 0), time] for x in cues]), np.full(2, time == 0)
            action, state = policy.predict(obs, state, first, deterministic=True)
            theirs, exported = session.run(
                None, {"obs": obs, "state": exported, "episode_start": first}
            )
            np.testing.assert_allclose(theirs, action, atol=1e-5)
        np.testing.assert_allclose(action[:, 0], cues, atol=0.1)


def test_a_student_with_a_gru_learns_from_a_privileged_teacher(capsys):
    teacher = probes.train("teacher", **LEARNING, **{"policy.privileged": True})
    assert last_return(teacher) > 0.9
    assert teacher.policy().predict([0, 3, -1], deterministic=True)[0] < -0.9
    lessons = {"teacher": teacher, "imitation.steps": 12_800, "imitation.learning_rate": 0.01}
    student = probes.train("student", **LEARNING, **GRU, **lessons, **{"policy.observes": ["cue"]})
    assert last_return(student) > 0.8
    assert main(["export", "student", "--onnx", "student.onnx"]) == 0
    assert onnxruntime.InferenceSession("student.onnx").get_inputs()[0].shape == ["batch", 1]
    printed = capsys.readouterr().out
    assert "obs [batch, 1]: cue 1\n" in printed and "episode_start [batch]" in printed


def test_it_resumes_exactly_on_several_devices():
    settings = GRU | {"task": Cue, "ppo": probes.CONSTANT, "devices": 2, "eval.every": 0}
    settings |= {"ppo.envs": 256, "ppo.rollout_steps": 9}
    probes.train("parts", steps=2304, **settings)
    parts, whole = (probes.train(out, steps=3 * 2304, **settings) for out in ("parts", "whole"))
    assert probes.arrays(parts) == probes.arrays(whole)


@pytest.mark.slow
@pytest.mark.parametrize("stack", ["mcp", "selector", "gate", "instinct", "skills"])
def test_the_replay_gives_the_rollouts_own_states_in_any_stack(stack, request):
    """With one gradient step, the KL is zero only if the GRU's replay repeats the rollout."""
    settings = {
        "mcp": lambda: {"policy.kind": "mcp"},
        "selector": lambda: {
            "task.name": "field",
            "skills": request.getfixturevalue("skilled"),
            "skill_steps": 5,
        },
        "gate": lambda: {"policy.kind": "mcp", "primitives": request.getfixturevalue("gated")},
        "instinct": lambda: {
            "task.name": "crossing",
            "trains": ["policy", "instinct"],
            "safety.turn_updates": 2,
        },
        "skills": lambda: probes.on_field("metra"),
    }[stack]()
    once = {"ppo.epochs": 1, "ppo.minibatches": 1, "ppo.learning_rate": 0.1, "steps": 1600}
    run = probes.train("run", **settings, **GRU, **once)
    assert max(row["kl"] for row in run.metrics) < 1e-6


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (GRU | {"learner": "sac", "sac.envs": 2}, "Only PPO can train a GRU"),
        (GRU | {"ppo.minibatches": 16}, r"must divide ppo.envs \(8\)"),
        (HISTORY, "lists 'cue', but the policy observes only state, goal"),
        ({"policy.privileged": True}, "needs a task that observes"),
    ],
)
def test_what_cannot_work_is_refused(settings, message):
    with pytest.raises(mcpjax.UsageError, match=message):
        probes.train("run", **settings)
