"""`evaluate`, `rollout`, `render`, `report` and `export`, and what `train` takes."""

import base64
import csv
import inspect
import json
import pickle
import re
from pathlib import Path

import imageio_ffmpeg
import numpy as np
import onnxruntime
import pytest

import mcpjax
from mcpjax import UsageError
from mcpjax.cli.main import main
from tests import probes
from tests.carts import Cart

TINY = {"ppo": {"envs": 2, "rollout_steps": 4, "minibatches": 1}, "steps": 16, "engine": "native"}
TINY |= {"devices": 1, "eval": {"episodes": 2}, "log": {"tensorboard": False}}


def test_a_run_and_a_policy_score_as_the_command_does(finished, capsys):
    main(["eval", str(finished.path), "--json", "--episodes", "4", "--task.episode-steps", "3"])
    expected = json.loads(capsys.readouterr().out)
    for source in (finished, pickle.loads(pickle.dumps(finished.policy()))):
        assert mcpjax.evaluate(source, episodes=4, task={"episode_steps": 3}) == expected
    assert expected["length_mean"] == 3


def test_changed_weights_are_the_ones_that_play(finished):
    policy = finished.policy()
    outputs = {
        k: np.zeros(x.shape) for k, x in policy.params.items() if k.endswith(("kernel", "bias"))
    }
    (episode,) = mcpjax.rollout(policy.with_params(outputs))
    assert not episode.action.any() and mcpjax.rollout(policy)[0].action.all()
    with pytest.raises(UsageError, match="Unknown parameter"):
        policy.with_params({"kernel": 0})
    with pytest.raises(ValueError, match="immutable"):
        policy.params["kernel"] = 0


@pytest.mark.slow
def test_a_class_from_a_cell_works_with_everything(own_catalogue, opengl):
    class Trolley(Cart):
        def draw_markers(self, state):
            return [{"type": "sphere", "pos": [state.qpos[0], 0, 0.2], "size": 0.08}]

    assert "no fault" in mcpjax.check_task(Trolley, engine="native")
    run = mcpjax.train(Trolley, task={"pay": 3}, **TINY)
    assert repr(run) == f"<Run {Path.cwd()}/runs/Trolley-mlp: Trolley-mlp on Trolley, at step 16>"
    assert mcpjax.train("mlp", task=Trolley, **TINY) == run
    assert mcpjax.evaluate(run, episodes=2)["length_mean"] == 12

    first, second = mcpjax.rollout(run, episodes=2, steps=5)
    assert (len(first), first.obs.shape, first.qpos.shape) == (5, (5, 3), (5, 1))
    assert first.qpos[0] != second.qpos[0]
    np.testing.assert_array_equal(first.obs[1:], first.next_obs[:-1])
    speed, way = first.next_obs[:, 1:].T
    np.testing.assert_allclose(first.reward, 3 * speed * way - 1, rtol=1e-5)
    session = onnxruntime.InferenceSession(mcpjax.export(run.policy(), "cart.onnx"))
    np.testing.assert_allclose(session.run(None, {"obs": first.obs})[0], first.action, atol=1e-5)

    before = probes.contents(".")
    video, report = mcpjax.render(run, steps=5, size=(96, 64), overlay=False), mcpjax.report(run)
    assert probes.contents(".") == before
    Path("a.mp4").write_bytes(base64.b64decode(re.search('base64,(.*?)"', video._repr_html_())[1]))
    _, *frames = imageio_ffmpeg.read_frames("a.mp4")
    red, green, _ = np.frombuffer(frames[0], np.uint8).reshape(-1, 3).T.astype(int)
    assert len(frames) == 5 and (red > 2 * green + 20).sum() > 20

    assert list(report.figures) == ["learning-curves", "reward-terms", "metrics", "learner"]
    labels = [plot.get_ylabel() for plot in report.figures["reward-terms"].axes]
    assert labels == ["rent", "speed"] and report._repr_html_().count("<img") == 4
    report.figures["reward-terms"].suptitle("Mine")
    report.save("paper", ["pdf", "svg"])
    assert ">Mine<" in Path("paper/reward-terms.svg").read_text()
    assert Path("paper/learner.pdf").read_bytes().startswith(b"%PDF")
    with Path("paper/reward-terms.csv").open() as file:
        rent = [(x["step"], x["mean"]) for x in csv.DictReader(file) if "rent" in x["metric"]]
    assert rent == [("8", "-1"), ("16", "-1")]


def test_a_class_that_is_defined_again_takes_the_place_of_the_old_one(own_catalogue):
    old = type("Again", (Cart,), {})
    assert mcpjax.Env("Again", engine="native").obs_size == 3
    type("Again", (Cart,), {"observe": lambda self, state: {"speed": state.qvel}})
    assert mcpjax.Env("Again", engine="native").obs_size == 1
    assert mcpjax.Env(old, engine="native").obs_size == 3


@pytest.mark.slow
def test_a_callback_stops_a_run_which_then_ends_as_if_it_had_not(finished):
    seen = []

    def third(row):
        seen.append(row)
        return np.True_ if len(seen) == 3 else len(seen)

    def prune(row):
        raise FileNotFoundError("the user's own")

    run = probes.train("run", callback=third)
    assert [row.pop("seed") for row in seen] == [0] * 3
    assert seen == [pytest.approx(row) for row in run.metrics]
    with pytest.raises(FileNotFoundError, match="the user's own"):
        probes.train("run", callback=prune)
    assert run.policy(4 * seen[0]["step"])
    assert probes.arrays(probes.train("run")) == probes.arrays(finished)

    curve = mcpjax.report(run).figures["learning-curves"].axes[0].lines[0]
    (step, untrained), *_, (_, last) = curve.get_xydata()
    assert step == 0 and untrained < last == run.metrics[-1]["eval_return"]


def test_an_editor_finds_the_settings():
    assert {"steps", "ppo", "task", "callback"} <= inspect.signature(mcpjax.train).parameters.keys()
    assert re.fullmatch(r"\d+\.\d+\.\d+", mcpjax.__version__)
    assert repr(mcpjax.load("pretrained:car-skills")).endswith("1 actions, 10 skills>")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda run: mcpjax.evaluate(3), "Give a Run, a Policy"),
        (lambda run: mcpjax.evaluate([]), "at least one run"),
        (lambda run: mcpjax.evaluate([run, "pretrained:ant-mcp"]), "more than their seed"),
        (lambda run: mcpjax.evaluate(run.policy(), which="latest"), "leave it out"),
        (lambda run: mcpjax.evaluate(run, task={"episode_stpes": 1}), "'task.episode_steps'?"),
        (lambda run: mcpjax.rollout(run, episodes=100_000, task={"episode_steps": 21}), "at most"),
        (lambda run: mcpjax.render("pretrained:ant-mcp", camera="tpo"), "Did you mean 'top'"),
        (lambda run: mcpjax.render(run, size=100), "a width and a height"),
        (lambda run: mcpjax.report(run, out="a", formats="eps"), "Unknown format"),
        (lambda run: mcpjax.report(run, formats="pdf"), "Give a folder as out"),
        (lambda run: mcpjax.train(Cart()), "without the ()"),
        (lambda run: mcpjax.train("mlp", task=dict), "subclass of mcpjax.Task"),
        (lambda run: mcpjax.train(Cart, task="ant"), "not both"),
        (lambda run: mcpjax.evaluate(run, episodes=0), "at least 1"),
        (lambda run: mcpjax.train("ant-mcp", callback=True), "must be a function"),
    ],
)
def test_a_mistake(call, message, finished, own_catalogue):
    with pytest.raises(UsageError, match=re.escape(message)):
        call(finished)
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("marker", "message"),
    [
        ({"type": "cone", "pos": [0, 0, 0]}, "Choose from: sphere"),
        ({"type": "arrow", "pos": [0, 0, 0]}, "It needs fromto"),
        ({"type": "sphere", "pos": [0, 0]}, "2 numbers for pos, which needs 3"),
    ],
)
def test_a_faulty_marker_is_named(marker, message, own_catalogue):
    task = type("Marked", (Cart,), {"draw_markers": lambda self, state: [marker]})
    with pytest.raises(UsageError, match=f"Marked.draw_markers .*{message}"):
        mcpjax.Env(task, engine="native")
