"""The tracking task, on the biped and on an arm with a fixed base."""

import json
from pathlib import Path

import jax
import mujoco
import numpy as np
import onnx
import pytest

import mcpjax
from examples.track import Tracker
from mcpjax.reports.rendering import GHOST_COLOUR
from mcpjax.reports.rendering.stage import Stage
from mcpjax.task.episodes import episode_keys
from tests import probes
from tests.reports.replays import scene_of
from tests.task.stepping import Compiled
from tests.tracking.robots import WALK, Crane, Walker, save_swing


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clips")
    save_swing(folder / "a.npz")
    save_swing(folder / "b.npz", -0.3, frames=21)
    return folder


@pytest.fixture(scope="module")
def crane(clips):
    calm = {"noise": 0, "randomization": 0, "hardware_randomization": 0, "push": 0}
    return Compiled(probes.environment(Crane, clip=clips, **calm))


def test_the_task_asks_for_a_clip():
    with pytest.raises(mcpjax.UsageError, match=r"Give --task\.clip FILE"):
        mcpjax.train("g1-tracking")


def test_a_clips_end_truncates_and_a_body_that_is_too_far_off_terminates(crane):
    assert crane.env.episode_steps == 100
    for frame, angle, ends in ((98, 0, (0, 0, 0)), (99, 0, (0, 1, 1)), (99, 0.7, (1, 1, 0))):
        _, outcome = crane.step(crane.start(frame=frame, qpos=[angle], qvel=[0]))
        assert (outcome.terminated, outcome.truncated, outcome.metrics["success"]) == ends


def test_the_body_error_is_the_mean_distance_from_the_clips_next_frame(crane):
    after, outcome = crane.step(crane.start(frame=24, qpos=[0.3], qvel=[0]))
    # The clip is then at its crest of 0.5 rad. Of the two bodies, the boom turns about its origin.
    chord = 2 * 0.5 * np.sin((0.5 - after.physics.qpos[0]) / 2)
    assert outcome.metrics["body_error"] == pytest.approx(chord / 2, rel=1e-4)


def test_starts_lie_along_all_clips_and_gather_before_the_failures(crane, clips):
    def frames(env):
        return np.array(jax.jit(jax.vmap(env.reset))(episode_keys(0, 1000))[0].extras["frame"])

    usual = crane.starts[0].extras["frame"]
    assert len(set(usual.tolist())) > 120 and not {100, 151} & set(usual.tolist())
    failing = frames(crane.env.given(shared={"failures": np.float32([0, 0, 9])}))
    assert np.mean(usual > 100) == pytest.approx(1 / 3, abs=0.05)
    assert np.mean(failing > 100) == pytest.approx(2 / 3, abs=0.05)
    evaluated = probes.environment(Crane, clip=clips, start_anywhere=False)
    assert set(frames(evaluated).tolist()) == {0, 101}


def test_a_video_shows_the_ghost_at_the_reference():
    model = Crane().model
    stage, scene = Stage(model, "follow"), mujoco.MjvScene(model, 10)
    stage.add_markers(scene, {"ghost": np.array([np.pi / 2])})
    assert scene.ngeom == 1 and scene.geoms[0].rgba == pytest.approx(GHOST_COLOUR)
    assert scene.geoms[0].pos == pytest.approx([0, 0, 0.75], abs=1e-6)


@pytest.mark.slow
def test_one_policy_learns_two_clips_and_is_evaluated_on_each(clips):
    task = {"name": "crane", "clip": clips, "push": 0, "episode_steps": 100}
    settings = {"steps": 32_000, "ppo.learning_rate": 0.005, "ppo.gamma": 0.9, "ppo.envs": 32}
    run = probes.train("run", task=task, engine="native", eval={"every": 0}, **settings)
    scores = mcpjax.evaluate(run, episodes=8)
    assert scores["clip=0/success_rate"] == scores["clip=1/success_rate"] == 1
    # With no action, the mean error is above 7 cm.
    assert scores["body_error_mean"] < 0.03
    mcpjax.render(run, out="run.html", steps=2)
    assert scene_of(Path("run.html").read_text())["geoms"]["ghost_body2"][0]["link_idx"] == 4


@pytest.mark.slow
def test_an_exported_policy_plays_its_clip_in_plain_mujoco():
    np.savez("walk.npz", qpos=WALK, fps=30)
    settings = {"task.clip": "walk.npz", "steps": 64, "engine": "native", "eval.every": 0}
    run = probes.train("run", task=Walker, **settings)
    Path("walk.npz").unlink()
    about = {x.key: x.value for x in onnx.load(mcpjax.export(run, "walk.onnx")).metadata_props}
    np.testing.assert_allclose(json.loads(about["arrays"])["qpos"], WALK, atol=1e-5)
    (episode,), model = mcpjax.rollout(run, steps=6), Walker().model
    tracker, data = Tracker("walk.onnx", model), mujoco.MjData(model)
    tracker.reset(data)
    np.testing.assert_allclose(data.qpos, episode.qpos[0], atol=1e-5)
    # The soles start exactly on the floor, so the last digit decides whether they touch it.
    data.qpos = episode.qpos[0]
    for qpos in episode.qpos:
        np.testing.assert_allclose(data.qpos, qpos, atol=1e-4)
        tracker.step(data)
