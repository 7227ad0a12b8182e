"""A selector over a policy that takes a goal."""

import jax
import jax.numpy as jnp
import numpy as np
import onnxruntime
import pytest

import mcpjax
from tests import probes


class Steered(probes.Field, name="steered"):
    """Each entry of the goal is from 0 to 8, and asks for an action from -0.8 to 0.8."""

    unnormalized_groups = ()

    def start(self, state, key):
        goal = jax.random.uniform(key, (2,), maxval=8)
        return state.replace(extras={"xy": jnp.zeros(2), "goal": goal})

    def reward(self, before, action, after):
        return -jnp.sum((action - (after.extras["goal"] - 4) / 5) ** 2)


@pytest.fixture(scope="module")
def steered(tmp_path_factory):
    settings = {"task.name": "steered", "steps": 12_800, "ppo.learning_rate": 0.01, "eval.every": 0}
    return probes.train(tmp_path_factory.mktemp("steered") / "run", ppo={"gamma": 0}, **settings)


def selector(skills, out="run", task="field", **settings):
    common = {"task.name": task, "skill_steps": 3, "ppo.learning_rate": 0.01, "eval.every": 0}
    return probes.train(out, skills=skills, **common | {"steps": 9600} | settings)


def test_a_selector_learns_to_give_a_frozen_policy_its_goals(steered):
    run = selector(steered)
    assert run.config.commands and mcpjax.evaluate(run)["return_mean"] > 12 * 0.6
    before, after = probes.arrays(steered), probes.arrays(run)
    frozen = {k.removeprefix("frozen/0/"): x for k, x in after.items() if k.startswith("frozen/")}
    assert frozen and frozen.items() <= before.items()
    episodes = mcpjax.rollout(run, episodes=8)
    commands = np.array([episode.info["command"] for episode in episodes])
    assert (commands[:, 0] == commands[:, 2]).all()
    # They span the goals that the policy was trained on, and no others.
    assert commands[..., 0].min() == pytest.approx(0, abs=0.4)
    assert commands[..., 0].max() == pytest.approx(8, abs=0.4)
    first = episodes[0]
    told = np.hstack([first.obs[:, :2], first.info["command"]])
    actions = steered.policy().predict(told, deterministic=True)[0]
    np.testing.assert_allclose(first.action, actions, atol=1e-5)
    session = onnxruntime.InferenceSession(mcpjax.export(run, "run.onnx"))
    feeds = {"obs": first.obs[:1], "state": np.zeros((1, 3), "f"), "episode_start": [True]}
    np.testing.assert_allclose(session.run(None, feeds)[0], first.action[:1], atol=1e-5)


@pytest.mark.slow
def test_an_instinct_learns_to_correct_the_commands(steered):
    safety = {"safety.guards": "skill", "safety.random_action_fraction": 1, "ppo.gamma": 0.5}
    instinct = selector(steered, "instinct", "ledge", trains="instinct", **safety)
    scores = mcpjax.evaluate(selector(instinct, task="ledge", instinct=instinct))
    assert (
        scores["cost_mean"]
        < 1
        < 6
        < mcpjax.evaluate(selector(steered, "alone", "ledge"))["cost_mean"]
    )


@pytest.mark.slow
@pytest.mark.parametrize("memory", [{"policy.gru_size": 4}, {"normalize.frames": 2}])
def test_the_frozen_policy_keeps_its_memory(memory):
    low = probes.train("low", **{"task.name": "steered", "steps": 64, "eval.every": 0} | memory)
    (episode,), state = mcpjax.rollout(selector(low, steps=192)), None
    for obs, command, action in zip(
        episode.obs, episode.info["command"], episode.action, strict=True
    ):
        own, state = low.policy().predict(np.append(obs[:2], command), state, deterministic=True)
        np.testing.assert_allclose(own, action, atol=1e-5)


@pytest.mark.slow
def test_a_gate_over_primitives_can_take_the_commands(transferred):
    run = selector(transferred, task="target", steps=192)
    (episode,) = mcpjax.rollout(run, steps=2)
    told = np.hstack([episode.obs[:, :1], episode.info["command"]])
    actions = transferred.policy().predict(told, deterministic=True)[0]
    np.testing.assert_allclose(episode.action, actions, atol=1e-5)


def test_a_policy_whose_goal_never_varied_is_refused():
    fixed = probes.train("fixed", **{"task.name": "crossing", "steps": 64, "eval.every": 0})
    with pytest.raises(mcpjax.UsageError, match="its goal never varied"):
        selector(fixed, task="crossing")
