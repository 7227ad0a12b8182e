"""Warm-up, frame stacking, and each part switched off."""

import shutil
from pathlib import Path

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from mcpjax import UsageError
from mcpjax.runs.request import Request
from mcpjax.config.schema import NormalizeConfig, PolicyConfig
from mcpjax.agents.normalization import RunningStats, named_stats, stored_stats
from mcpjax.methods.scheme import starting_point
from mcpjax.runs.plan import make_plan
from mcpjax.runs.folder import RunFolder
from mcpjax.task.episodes import Stacked
from tests import probes

KEY = jax.random.key(0)
OBS = np.float32([[30, 1], [100, -1], [220, 1]])


def test_warm_up_starts_the_statistics_and_counts_as_steps():
    config = probes.config(normalize={"warmup_steps": 4000}, steps=5000)
    params = jax.jit(probes.trainer(config).init)(KEY).params
    seen = stored_stats("observations", params)
    assert seen.samples.tolist() == [0, 4032]
    np.testing.assert_allclose(seen.mean[0], 100, atol=3)
    np.testing.assert_allclose(seen.std[0], 50, atol=3)
    assert stored_stats("returns", params).std > 100
    run = probes.train("run", normalize={"warmup_steps": 100}, steps=256)
    assert [row["step"] for row in run.metrics] == [192, 256]


def test_a_warm_up_must_leave_something_to_train():
    with pytest.raises(UsageError, match="leaves none of the 640 steps"):
        probes.config(normalize={"warmup_steps": 600})


@pytest.mark.parametrize(
    ("normalize", "expected"), [({}, 10), ({"clip": 0}, 18), ({"observations": False}, 1000)]
)
def test_each_part_can_be_switched_off(normalize, expected):
    layer = probes.plain(PolicyConfig(), NormalizeConfig(**normalize), probes.Target.spaces).top
    moments = RunningStats(jnp.array([100.0, 5]), jnp.array([2500.0, 1]), jnp.zeros(2))
    np.testing.assert_allclose(
        layer.standardize(named_stats("observations", moments), jnp.array([[1e3, 1]])),
        [[expected, 1]],
    )


def test_frames_are_stacked_as_gymnasium_stacks_them():
    task = Stacked(probes.Target(probes.TargetConfig()), 3)
    state, obs = task.reset(KEY)
    ours = [obs]
    for key in jax.random.split(KEY, 4):
        state, outcome = task.step(state, jnp.zeros(1), key)
        ours.append(outcome.obs)

    class Replay(gymnasium.Env):
        observation_space = action_space = gymnasium.spaces.Box(-1e3, 1e3, (2,))
        latest = iter(np.array(ours)[:, -2:])

        def reset(self, seed=None, options=None):
            return next(self.latest), {}

        def step(self, action):
            return next(self.latest), 0, False, False, {}

    env = gymnasium.wrappers.FrameStackObservation(Replay(), 3)
    theirs = [env.reset()[0], *(env.step(None)[0] for _ in range(4))]
    np.testing.assert_array_equal(ours, np.reshape(theirs, (5, 6)))


def test_predict_keeps_a_state_for_each_row(stacking):
    policy = stacking.policy()
    fresh, state = policy.predict(OBS, deterministic=True)
    _, state = policy.predict(OBS[::-1] + 50, state, deterministic=True)
    action, _ = policy.predict(OBS, state, episode_start=[True, False, False], deterministic=True)
    assert (action == fresh)[:, 0].tolist() == [True, False, False]
    assert (policy.gate_weights(OBS, state) != policy.gate_weights(OBS)).any()
    with pytest.raises(UsageError, match="not the state that predict gave for 2 rows"):
        policy.predict(OBS[:2], state)


def test_a_caller_who_drops_the_state_is_refused(stacking):
    policy = stacking.policy()
    for _ in range(2):
        _, state = policy.predict(OBS)
        policy.predict(OBS, state)
    policy.predict(OBS)
    with pytest.raises(UsageError, match="Pass the state"):
        policy.predict(OBS)
    with pytest.raises(UsageError, match="apply needs the state"):
        policy.apply(policy.params, OBS)
    expected, _ = policy.predict(OBS, episode_start=True, deterministic=True)
    np.testing.assert_allclose(policy.apply(policy.params, OBS, None)[0], expected, atol=1e-5)


def test_init_keeps_the_clip_and_measures_the_rewards_anew(finished):
    shutil.copytree(finished, "source")
    for path in (Path("source", x) for x in ("config.toml", "run.json", "policies/spec.json")):
        path.write_text(path.read_text().replace(" 10.0", " 3.0"))
    plan = make_plan(Request.read(probes.SMALL, {"init": "source"}), RunFolder(Path("run")))
    start = starting_point(plan.config, probes.Target.spaces, plan.sources)
    assert start.agent.top.normalize.clip == 3
    assert "observations/var" in start.given and "returns/var" not in start.given


def test_the_steps_before_a_blow_up_are_not_counted():
    method = probes.trainer(probes.config(task={"blow_up_at": 6}))
    state, _ = jax.jit(method.update)(jax.jit(method.init)(KEY), 9.0)
    for name in ("observations", "returns"):
        assert stored_stats(name, state.params).samples.tolist() == [0, 8 * 2]
