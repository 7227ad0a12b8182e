"""`Policy`, from NumPy."""

import json

import gymnasium
import jax
import numpy as np
import pytest

import mcpjax
from mcpjax import UsageError
from mcpjax.runs.checkpoints import load_checkpoint
from mcpjax.runs.folder import RunFolder, pretrained_names
from mcpjax.runs.policies import load_policy
from tests import probes

OBS = np.array([[30.0, 1.0], [100.0, -1.0], [220.0, 1.0]])
ANT_OBS = np.random.default_rng(0).normal(size=(5, 29))


@pytest.mark.slow
def test_a_new_process_gives_the_trainers_actions_without_distrax(finished):
    trainer, folder = probes.trainer(finished.config), RunFolder(finished.path)
    new = trainer.init(jax.random.PRNGKey(0))
    params, agent = load_checkpoint(folder, new, lambda: new).state.params, trainer.course.agent
    given = agent.initial_memories(3), agent.spaces.split(OBS), np.ones(3, bool)
    script = f"""
import sys, mcpjax
policy = mcpjax.load({str(finished.path)!r}, "latest")
print(policy.predict({OBS.tolist()}, deterministic=True)[0].tolist())
policy.apply(policy.params, [0, 1])
assert "distrax" not in sys.modules
policy.distribution([0, 1])
assert "distrax" in sys.modules
"""
    result = probes.command(program=("-c", script))
    assert result.returncode == 0, result.stderr
    np.testing.assert_allclose(json.loads(result.stdout), agent.act(params, *given)[0], atol=1e-6)


def test_one_or_a_batch(finished):
    policy = finished.policy()
    batch, state = policy.predict(OBS, episode_start=[True, False, False], deterministic=True)
    one, _ = policy.predict(OBS[1], deterministic=True)
    assert (type(batch), batch.shape, one.shape, state) == (np.ndarray, (3, 1), (1,), None)
    np.testing.assert_allclose(one, batch[1], atol=1e-6)


def test_samples_are_seeded_and_bounded(finished):
    def draws(seed):
        policy = mcpjax.load(finished, seed=seed)
        return np.array([policy.predict(np.tile(OBS, (100, 1)))[0] for _ in range(2)])

    first = draws(1)
    np.testing.assert_array_equal(first, draws(1))
    assert (first != draws(2)).any()
    assert (first[0] != first[1]).any()
    assert np.abs(first).max() == 1


@pytest.mark.parametrize(
    ("obs", "message"),
    [
        (np.zeros(105), r"size 29 \(position 13, velocity 14, heading 2\).*shape \(105,\)"),
        (np.zeros((2, 3, 29)), r"shape \(2, 3, 29\)"),
        ((np.zeros(29), {}), "the given tuple cannot be converted"),
        (np.full(29, np.nan), "NaN"),
    ],
)
def test_a_wrong_observation_is_refused(obs, message):
    with pytest.raises(UsageError, match=message):
        mcpjax.load("pretrained:ant-mcp").predict(obs)


def test_which(finished):
    by_step, latest = finished.policy(640), finished.policy("latest")
    assert by_step.predict(OBS[0], deterministic=True) == latest.predict(OBS[0], deterministic=True)
    with pytest.raises(UsageError, match=r"no policy '7'.*latest \(step 640\)"):
        finished.policy(7)


def test_gate_weights_come_from_standardised_observations():
    folder = RunFolder.open("pretrained:ant-mcp")
    stored = load_policy(folder, "best")
    mean, var = stored.params["observations/mean"], stored.params["observations/var"]
    obs = np.hstack(
        [((ANT_OBS - mean) / np.sqrt(var + 1e-8))[:, :27].clip(-10, 10), ANT_OBS[:, 27:]]
    )
    weights = mcpjax.load("pretrained:ant-mcp").gate_weights(ANT_OBS)
    expected = jax.nn.sigmoid(stored.agent.top.network.network.gate(stored.params, np.float32(obs)))
    assert weights.shape == (5, 8)
    np.testing.assert_allclose(weights, expected, atol=1e-5)


def test_an_mlp_has_no_gate(finished):
    with pytest.raises(UsageError, match="Only an MCP"):
        finished.policy().gate_weights(OBS)


@pytest.mark.slow
@pytest.mark.parametrize("heading", [(1, 0), (0, 1), (-1, 0), (0, -1)])
def test_the_pretrained_ant_walks_where_it_is_told_in_gymnasium(heading):
    policy = mcpjax.load("pretrained:ant-mcp")
    env = gymnasium.make("Ant-v5", include_cfrc_ext_in_observation=False, max_episode_steps=200)

    def episode_return(seed):
        obs, total, ends = env.reset(seed=seed)[0], 0, ()
        while not any(ends):
            action, _ = policy.predict([*obs, *heading], deterministic=True)
            obs, reward, *ends, info = env.step(action)
            speed = np.dot(heading, [info["x_velocity"], info["y_velocity"]])
            total += reward - info["reward_forward"] + speed
        return total

    assert np.median([episode_return(seed) for seed in range(3)]) > 700, "standing still earns 200"


@pytest.mark.parametrize("name", pretrained_names())
def test_a_pretrained_policy_is_small_and_has_its_config(name):
    run = mcpjax.Run(name)
    assert sum(map(len, probes.contents(run).values())) < 1_000_000
    assert f"pretrained:{run.config.name}" == name
