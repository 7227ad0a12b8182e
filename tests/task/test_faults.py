"""A NaN from a user's code ends an episode, reaches no learner, and is blamed on its method."""

import json
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import mcpjax
from mcpjax import TrainingError
from mcpjax.cli.main import main
from mcpjax.methods.evaluator import Evaluator
from mcpjax.task.episodes import begin, take_step
from tests import probes
from tests.carts import Cart, cart, made

KEY, NAN = jax.random.PRNGKey(0), jnp.nan
pytestmark = pytest.mark.usefixtures("own_catalogue")


def starting(**changes):
    return lambda self, state, key: Cart.start(self, state, key).replace(**changes)


@pytest.mark.parametrize(
    ("members", "culprit"),
    [
        ({"start": starting(qvel=jnp.array([NAN]))}, "start"),
        ({"start": starting(extras={"way": NAN, "steps": 0})}, "start"),
        ({"observe": lambda _, s: {"x": 1 / s.qvel}}, "observe"),
        ({"reward": lambda *_: {"up": jnp.inf, "fine": 1}}, "reward"),
        ({"reward": lambda *_: 1e25}, "reward"),
        ({"cost": lambda *_: NAN}, "cost"),
        ({"terminated": lambda *_: NAN}, "terminated"),
        ({"truncated": lambda *_: NAN}, "truncated"),
        ({"position": lambda *_: jnp.array([0, NAN])}, "position"),
        ({"update": lambda _, s, key: s.replace(qpos=s.qpos * NAN)}, "update"),
        ({"start": starting(extras={"way": 1.0, "steps": 0, "unused": NAN})}, None),
    ],
)
def test_the_first_cause_is_blamed(members, culprit):
    task = made(cart(**members))
    step = jax.jit(lambda: take_step(task, begin(task, KEY), jnp.ones(1))[1]._replace(raw=None))()
    blamed = [method for method, failed in step.outcome.faults.items() if failed]
    assert blamed == ([f"Mine.{culprit}"] if culprit else [])
    assert step.done == step.outcome.diverged == bool(culprit)
    assert all(np.abs(x).max() < 100 for x in jax.tree.leaves(step))


def sometimes(self, state, key):
    state = Cart.start(self, state, key)
    return state.replace(qvel=jnp.where(state.qpos > 1, NAN, state.qvel))


@pytest.mark.slow
def test_training_goes_on_and_a_score_counts_them(capsys, monkeypatch):
    run = probes.train("run", task={"name": cart(start=sometimes)}, steps=256, engine="native")
    said = capsys.readouterr().err
    assert "Mine.start returned NaN" in said and "blew up" not in said
    assert sum(row["diverged"] for row in run.metrics) > 0
    assert "nan" not in Path("run/metrics.csv").read_text()
    assert main(["eval", "run", "--json"]) == 0
    printed, said = capsys.readouterr()
    assert 0 < json.loads(printed)["diverged"] < 16 and "Mine.start returned NaN" in said


def test_json_has_no_nan(finished, capsys, monkeypatch):
    monkeypatch.setattr(Evaluator, "__call__", lambda *_: {"a": float("nan"), "b": float("inf")})
    assert main(["eval", str(finished.path), "--json"]) == 0
    assert capsys.readouterr().out == '{"a": null, "b": null}\n'


@pytest.mark.slow
def test_a_method_that_always_fails_stops_the_run():
    with pytest.raises(TrainingError, match=r"^Mine\.cost returned NaN.*mcpjax check cart"):
        probes.train("run", task={"name": cart(cost=lambda *_: NAN)}, engine="native")


@pytest.mark.slow
def test_an_objectives_nan_stops_the_run_and_is_named():
    class Odd(mcpjax.Objective, name="odd"):
        def init(self, key):
            return {"w": jnp.float32(0.0025)}

        def rewards(self, weights, steps):
            return steps.action[:, 0]

        def loss(self, weights, steps):
            return jnp.sqrt(weights["w"])

    with pytest.raises(TrainingError, match=r"step 128\. Odd\.loss"):
        probes.train("run", objective="odd")
    assert np.isfinite(mcpjax.load("run").predict([100, 1])[0]).all()
    Odd.rewards = lambda self, weights, steps: jnp.log(steps.action[:, 0])
    with pytest.raises(TrainingError, match=r"^Odd\.rewards returned NaN.* step 64"):
        probes.train("other", objective="odd")
