"""One `Layer.step` serves training, evaluation and `predict`."""

import functools

import gymnasium
import jax
import numpy as np
import pytest

from mcpjax import UsageError
from mcpjax.agents.distributions import Categorical, Normal
from mcpjax.agents.player import Player
from mcpjax.api.policy import Origin, Policy
from mcpjax.learning.collector import Collector, SkillDraws
from mcpjax.task.episodes import advance, begin_all, episode_keys
from tests import probes
from tests.agents.stacks import AGENTS

KEY, ENVS, EPISODE = jax.random.key(0), 4, 5
OBS = np.float32([[0.3, 1, 1], [0.1, -1, -1], [-0.2, 0.5, 1]])
SLOW = (
    "instinct over transfer with a new primitive",
    "instinct over continuous mcp skills",
    "continuous skills",
)


def untrained(name):
    agent = AGENTS[name]()
    params = probes.random_arrays(agent.shapes)
    return agent, params, Policy(agent, params, 0, Origin(name, 0))


@functools.cache
def field():
    """Return the task, the start of its episodes for the seed 0, and its step."""
    env = probes.environment("field", episode_steps=EPISODE)
    start = jax.jit(functools.partial(begin_all, env))(episode_keys(0, ENVS))
    return env, start, jax.jit(functools.partial(advance, env))


@pytest.mark.parametrize(
    "name",
    [
        "instinct over a hierarchy, two frames",
        "squashed skills, two frames",
        *(pytest.param(name, marks=pytest.mark.slow) for name in SLOW),
    ],
)
def test_training_evaluation_and_predict_take_the_same_actions(name, monkeypatch):
    """The field shows the last action. Its episodes end in the midst of a selector's decision."""
    for kind in (Normal, Categorical):
        monkeypatch.setattr(kind, "sample", lambda self, seed: self.mode())
    (agent, params, policy), (env, start, step) = untrained(name), field()
    skill = np.arange(ENVS) if agent.skills else None
    episodes, state, predicted = start, None, []
    # In training, a second episode would draw another skill.
    for _ in range(EPISODE if agent.skills else 2 * EPISODE):
        obs, first = env.spaces.join(jax.device_get(episodes.obs)), np.array(episodes.length) == 0
        action, state = policy.predict(obs, state, first, deterministic=True, skill=skill)
        episodes, _ = step(episodes, action)
        predicted.append(action)
    predicted = np.array(predicted)
    assert np.ptp(predicted, axis=0).max() > 0.02

    _, played = Player(agent, env).play(params, 0, ENVS, keep=lambda env, played: played.action)
    np.testing.assert_allclose(played, predicted[:EPISODE], atol=1e-5)

    def trained(layer):
        hold = getattr(layer, "hold", int(layer is agent.instinct))
        draws = agent.skill_space and SkillDraws(0, lambda obs: None)
        collector = Collector(agent, env, layer, 0.9, hold, skills=draws)
        envs = collector.begin(ENVS, KEY)._replace(episodes=start, skill=agent.command(skill))
        ends = [2, 4, 7, 9] if hold == 3 else list(range(len(predicted)))
        _, rollout = collector.collect(params, envs, len(ends))
        return rollout.transitions.outcome.obs["velocity"], predicted[ends]

    for found, expected in jax.jit(lambda: list(map(trained, agent.layers)))():
        np.testing.assert_allclose(found, expected, atol=1e-5)


def test_the_observation_history_is_stacked_as_gymnasium_stacks_it():
    agent, params, _ = untrained("silu, three frames")
    frames = np.float32(np.random.default_rng(0).normal(size=(5, 3)))

    def step(memories, now):
        outputs, memories = agent.step(params, memories, agent.spaces.split(now[0]), now[1])
        return memories, outputs["policy"].inputs[0]

    given = frames[:, None], np.arange(5)[:, None] == 0
    _, ours = jax.lax.scan(step, agent.initial_memories(1), given)

    class Replay(gymnasium.Env):
        observation_space = action_space = gymnasium.spaces.Box(-1e3, 1e3, (3,))
        latest = iter(frames)

        def reset(self, seed=None, options=None):
            return next(self.latest), {}

        def step(self, action):
            return next(self.latest), 0, False, False, {}

    env = gymnasium.wrappers.FrameStackObservation(Replay(), 3)
    theirs = [env.reset()[0], *(env.step(None)[0] for _ in range(4))]
    np.testing.assert_array_equal(ours, np.reshape(theirs, (5, 9)))


def test_predict_keeps_a_state_for_each_row_and_refuses_a_caller_who_drops_it():
    *_, policy = untrained("silu, three frames")
    predict = functools.partial(policy.predict, deterministic=True)
    fresh, state = predict(OBS)
    _, state = predict(OBS[::-1] + 0.5, state)
    action, _ = predict(OBS, state, episode_start=[True, False, False])
    assert (action == fresh).all(axis=1).tolist() == [True, False, False]
    assert (policy.gate_weights(OBS, state) != policy.gate_weights(OBS)).any()
    with pytest.raises(UsageError, match="state does not match a batch of 2 observations"):
        predict(OBS[:2], state)
    predict(OBS)
    with pytest.raises(UsageError, match="Pass the state"):
        predict(OBS)
    with pytest.raises(UsageError, match="apply needs the state"):
        policy.apply(policy.params, OBS)
    np.testing.assert_array_equal(predict(OBS, episode_start=True)[0], fresh)
    applied, _ = jax.jit(policy.apply)(policy.params, OBS, None)
    np.testing.assert_allclose(applied, fresh, atol=1e-5)
