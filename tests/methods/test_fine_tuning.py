"""Starting from another run's policy, with `init`."""

import json
import shutil
from pathlib import Path

import jax
import numpy as np
import pytest

from mcpjax.agents.agent import Agent
from mcpjax.methods.fine_tuning import with_skill_fixed
from mcpjax.runs.folder import RunFolder
from mcpjax.runs.plan import make_plan
from mcpjax.runs.request import Request
from tests import probes
from tests.agents import stacks
from tests.learning.trainers import KEY, act


class FaintTarget(probes.Target, name="faint-target"):
    def reward(self, before, action, after):
        return 1e-4 * super().reward(before, action, after)


class Eastward(probes.Field, name="eastward"):
    def start(self, state, key):
        state = super().start(state, key)
        return state.replace(extras=state.extras | {"goal": 1.0})


def test_the_clip_is_kept(finished):
    shutil.copytree(finished, "source")
    for path in (Path("source", x) for x in ("config.toml", "run.json", "policies/spec.json")):
        path.write_text(path.read_text().replace(" 10.0", " 3.0"))
    plan = make_plan(Request.read(probes.SMALL, {"init": "source"}), RunFolder(Path("run")))
    assert plan.config.normalize.clip == 3


def test_another_reward_scale_is_measured_anew(finished):
    settings = {"task.name": "faint-target", "steps": 128, "eval.every": 0}
    run = probes.train("run", init=finished, **settings)
    with np.load(finished.path / "policies/best.npz") as old:
        std, seen = old["returns/var"] ** 0.5, old["observations/samples"][1]
    with np.load(run.path / "policies/latest.npz") as new:
        assert new["returns/var"] ** 0.5 == pytest.approx(1e-4 * std, rel=0.5)
        assert new["returns/samples"][1] == 128
        assert new["observations/samples"][1] == seen + 128


@pytest.mark.parametrize("kind", ["mlp", "mcp"])
def test_a_policy_that_can_see_the_goal_starts_as_one_skill(kind):
    skills, plain = (
        Agent(stacks.SPACES, x) for x in (stacks.skills(kind=kind), stacks.plain(kind=kind))
    )
    params, obs = probes.random_arrays(skills.shapes), [[0.2, -1, 1], [0.1, 0.5, -1]]
    fixed = probes.random_arrays(plain.shapes, 1) | with_skill_fixed(skills, params, 2, plain.top)
    assert {name: x.shape for name, x in fixed.items()} == plain.shapes
    expected, _ = act(skills, params, obs, skill=np.full(2, 2))
    np.testing.assert_allclose(act(plain, fixed, obs)[0], expected, atol=1e-5)


@pytest.mark.slow
def test_fine_tuning_starts_from_the_best_skill(skilled):
    still = {"task.name": "eastward", "steps": 64, "ppo.learning_rate": 1e-9, "eval.every": 0}
    run, obs = probes.train("run", init=skilled, **still), np.float32([[0, 0, 1]] * 4)
    chosen = json.loads((run.path / "run.json").read_text())["parts"][0]["skill"]
    velocities, _ = skilled.policy().predict(obs, deterministic=True, skill=np.arange(4))
    assert velocities[chosen, 0] == pytest.approx(velocities[:, 0].max(), abs=0.1)
    action, _ = run.policy().predict(obs[0], deterministic=True)
    np.testing.assert_allclose(action, velocities[chosen], atol=0.03)


@pytest.mark.slow
def test_the_gate_of_an_mcp_trains_and_the_rest_keeps_every_byte():
    trainer = probes.trainer(probes.config(policy={"kind": "mcp"}, trains="gate"))
    state = jax.jit(trainer.init)(KEY)
    before, after = state.params, jax.jit(trainer.update)(state, 9.0)[0].params
    changed = {k.partition("/")[0] for k in before if not np.array_equal(before[k], after[k])}
    assert changed == {"gate", "value", "returns"}


def test_the_primitives_of_an_mcp_can_train_alone():
    trainer = probes.trainer(probes.config(policy={"kind": "mcp"}, trains="primitives"))
    moments = jax.eval_shape(trainer.init, KEY).learners["policy"].adam.mu
    assert {name.partition("/")[0] for name in moments} == {"primitives", "value"}
