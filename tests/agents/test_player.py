import numpy as np

import mcpjax
from mcpjax.config.catalogue import AntConfig
from mcpjax.agents.player import TrajectoryRecorder
from mcpjax.runs.folder import RunFolder
from mcpjax.runs.policies import load_policy
from tests import probes

POLICY = load_policy(RunFolder.open("pretrained:ant-mcp"), "best")


def test_paths_follow_their_headings_and_weights_are_those_of_the_public_policy():
    north, west = TrajectoryRecorder(POLICY.agent, AntConfig(), 60).towards(
        POLICY.params, 0, [90, 180]
    )
    assert north.view.position[-1, 1] > 5 > abs(north.view.position[-1, 0])
    assert west.view.position[-1, 0] < -5 < -abs(west.view.position[-1, 1])
    physics = north.view.physics
    obs = np.hstack([physics.qpos[:, 2:], physics.qvel, north.view.heading])
    expected = mcpjax.load("pretrained:ant-mcp").gate_weights(obs)
    np.testing.assert_allclose(north.extras["gate_weights"], expected, atol=1e-5)


def test_a_primitive_alone_acts_with_its_own_mean(gated):
    policy = load_policy(RunFolder(gated.path), "best")
    means = np.float32([-0.5, 0, 0.25, 3])
    bias = np.stack([means, np.zeros(4, np.float32)], axis=1)
    kernel = np.zeros_like(policy.params["primitives/output/kernel"])
    params = policy.params | {"primitives/output/kernel": kernel, "primitives/output/bias": bias}
    alone = TrajectoryRecorder(
        policy.agent, probes.TargetConfig(episode_steps=300), 500
    ).each_primitive(params, 0)
    assert [len(each.reward) for each in alone] == [300] * 4
    # The best action is 0.5 goal + 0.2 noise, and the goal is 1 or -1.
    for mean, each in zip(means.clip(-1, 1), alone, strict=True):
        possible = [100 - 100 * ((mean - goal) ** 2 + 0.04) for goal in (0.5, -0.5)]
        assert np.abs(each.reward.mean() - np.array(possible)).min() < 8
