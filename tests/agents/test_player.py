import numpy as np
import pytest

import mcpjax
from mcpjax.agents.agent import blank_arrays
from mcpjax.agents.player import Player, summary
from mcpjax.config.schema import NormalizeConfig, PolicyConfig
from mcpjax.runs.folder import RunFolder
from mcpjax.runs.policies import load_policy
from tests import probes


def blank_player(env, **policy):
    agent = probes.plain(PolicyConfig(hidden=(2,), **policy), NormalizeConfig(), env.spaces)
    return Player(agent, env), blank_arrays(agent)


def test_short_episodes_do_not_crowd_out_long_ones():
    env = probes.environment("constant", episode_steps=1000, lifetimes=(10, 100))
    player, params = blank_player(env, kind="mlp")
    stats, _ = player.play(params, 0, 1000)
    assert set(stats.length.tolist()) == {10, 100}
    assert summary(stats, env)["return_mean"] == pytest.approx(55, abs=5)


def test_a_primitive_alone_acts_with_its_own_mean():
    player, params = blank_player(probes.environment("target", episode_steps=30), primitives=4)
    params["primitives/output/bias"][:, 0] = -0.5, 0, 0.25, 3
    alone = player.record(params, 0, 4, 500, primitive=np.arange(4))
    assert [each.action.tolist() for each in alone] == [[[x]] * 30 for x in (-0.5, 0, 0.25, 1)]


@pytest.mark.slow
def test_paths_follow_their_headings_and_weights_are_those_of_the_public_policy():
    agent, params, *_ = load_policy(RunFolder.open("pretrained:ant-mcp"), "best")
    player = Player(agent, probes.environment("ant"))
    north, west = player.record(params, 0, 2, 60, goal=np.float32([[0, 1], [-1, 0]]))
    (aside, along), (back, across) = north.view.position[-1], west.view.position[-1]
    assert along > max(5, 1.5 * abs(aside)) and -back > max(5, 1.5 * abs(across))
    physics = north.view.physics
    obs = np.hstack([physics.qpos[:, 2:], physics.qvel, north.view.heading])
    expected = mcpjax.load("pretrained:ant-mcp").gate_weights(obs)
    np.testing.assert_allclose(north.extras["gate_weights"], expected, atol=1e-5)
