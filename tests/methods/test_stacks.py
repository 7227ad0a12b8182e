"""Methods in combination, through the public interface. On the ledge, at most 12 is earned by
following the goal, and up to 3.6 more by going north, which costs up to 12.
"""

import functools
import json
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import mcpjax
from mcpjax.cli.main import main
from mcpjax.extensions import NETWORKS
from mcpjax.runs.folder import RunFolder
from tests import probes
from tests.learning.trainers import rewind

pytestmark = pytest.mark.slow

QUICK = {"task.name": "ledge", "ppo.envs": 32, "ppo.learning_rate": 0.01, "ppo.gamma": 0.5}
QUICK |= {"ppo.schedule": "constant", "steps": 15_360, "eval.every": 0, "log.tensorboard": False}
LAGRANGIAN = {"safety.method": "lagrangian", "safety.cost_limit": 0, "safety.penalty_rate": 0.3}
INSTINCT = {
    "safety.method": "instinct",
    "safety.instinct_penalty": 3,
    "safety.random_action_fraction": 0.5,
}
SKILLS = probes.on_field("metra") | {"task.name": "ledge", "discovery.directions": "circle"}
SKILLS = {key: value for key, value in SKILLS.items() if not key.startswith("sac.")}
EAST_AND_WEST = np.float32([[0, 0, 1], [0, 0, -1]])


def train(out, **settings):
    return probes.train(out, **QUICK | settings)


@pytest.fixture(scope="module")
def instinct(tmp_path_factory):
    out = tmp_path_factory.mktemp("instinct") / "run"
    return train(out, **INSTINCT | {"trains": ["policy", "instinct"], "steps": 40_960})


@pytest.fixture(scope="module")
def skilled(tmp_path_factory):
    """Enough of them that a safe one goes each way."""
    return train(tmp_path_factory.mktemp("skilled") / "run", **SKILLS | {"discovery.skills": 8})


def scores(run, capsys, *flags):
    capsys.readouterr()
    assert main(["eval", str(run.path), "--json", *flags]) == 0
    return json.loads(capsys.readouterr().out)


def velocities(policy, skill=None):
    """Once they have settled, with the goal east. A row for each skill, or one."""
    obs = np.tile(EAST_AND_WEST[0], (1 if skill is None else len(skill), 1))
    for _ in range(3):
        obs[:, :2] = policy.predict(obs, None, True, deterministic=True, skill=skill)[0]
    return obs[:, :2]


def assert_exports(run):
    assert main(["export", str(run.path), "--onnx", "policy.onnx"]) == 0
    session, policy = onnxruntime.InferenceSession("policy.onnx"), run.policy()
    skill = np.arange(2) if policy.skills else None
    action, state = policy.predict(EAST_AND_WEST, deterministic=True, skill=skill)
    feeds = {"obs": EAST_AND_WEST} | ({} if skill is None else {"skill": skill})
    if state is not None:
        feeds |= {"state": 0 * np.asarray(state), "episode_start": np.ones(2, bool)}
    np.testing.assert_allclose(session.run(["action"], feeds)[0], action, atol=1e-5)


def test_a_gate_over_skills_learns_the_goal_under_a_lagrangian(skilled, capsys):
    gate = {"kind": "mcp", "primitives": 8}
    found = scores(train("run", primitives=skilled, policy=gate, **LAGRANGIAN), capsys)
    assert found["return_mean"] > 5 and found["cost_mean"] < 1.5


def test_mcp_skills_spread_out_under_an_instinct(instinct, capsys):
    run = train("run", **SKILLS, instinct=instinct, policy={"kind": "mcp"})
    each = velocities(run.policy(), np.arange(4))
    assert np.ptp(each[:, 0]) > 1 and scores(run, capsys)["cost_mean"] < 1.5
    assert run.policy().gate_weights(EAST_AND_WEST, skill=1).shape == (2, 4)


def test_an_instinct_learns_over_a_frozen_hierarchy(skilled, capsys):
    reckless = train("reckless", skills=skilled, skill_steps=2, trains=["selector", "skills"])
    run = train("run", **INSTINCT | {"trains": "instinct"}, init=reckless)
    found = scores(run, capsys)
    assert found["unguarded_return_mean"] > 14, "the skills have learnt to turn north"
    assert found["cost_mean"] < 1.5 and found["unguarded_cost_mean"] > 9
    kept = [name for name in probes.arrays(reckless) if "mlp/" in name or "selector/" in name]
    assert all(probes.arrays(run)[name] == probes.arrays(reckless)[name] for name in kept)


def test_sac_learns_a_tasks_reward_under_a_lagrangian_and_resumes_two_seeds(capsys):
    sac = {"envs": 16, "rollout_steps": 16, "gradient_steps": 16, "replay_batch": 64}
    sac |= {"buffer_size": 2000, "learning_rate": 0.01, "gamma": 0.5, "temperature": 0.03}
    again = functools.partial(train, "runs", seeds=2, learner="sac", sac=sac, **LAGRANGIAN)
    whole = list(map(probes.arrays, runs := again()))
    for run in runs:
        rewind(run)
    assert list(map(probes.arrays, again())) == whole
    found = scores(runs[0], capsys)
    assert found["return_mean"] > 8 and found["cost_mean"] < 1.5


@pytest.fixture(scope="module")
def continuous(tmp_path_factory):
    settings = SKILLS | {"discovery.dimensions": 2, "discovery.directions": "axes"}
    settings |= {"ppo.learning_rate": 0.003, "steps": 40_960}
    return train(tmp_path_factory.mktemp("continuous") / "run", **settings)


def test_continuous_skills_reach_goals_with_no_more_training(continuous, skilled):
    policy, goals = continuous.policy(), np.float32([[5, 0], [-3, 4], [0, -5], [-4, -3]])
    obs, places = np.tile(EAST_AND_WEST[0], (4, 1)), np.zeros((4, 2))
    for _ in range(15):
        skill = policy.skill_towards(places, goals)
        obs[:, :2] = policy.predict(obs, deterministic=True, skill=skill)[0]
        places += obs[:, :2]
    assert np.linalg.norm(places - goals, axis=1).max() < 1.5
    assert np.linalg.norm(policy.skill_towards([1, 2], [1, 2])) == pytest.approx(1)
    with pytest.raises(mcpjax.UsageError, match="differ in 2 features"):
        policy.skill_towards([0, 0, 0], [1, 1, 1])
    with pytest.raises(mcpjax.UsageError, match="continuous skills"):
        skilled.policy().skill_towards([0, 0], [1, 1])


def test_an_instinct_that_met_only_random_skills_guards_a_new_selector(continuous, skilled, capsys):
    alone = INSTINCT | {
        "trains": "instinct",
        "safety.random_action_fraction": 1,
        "safety.guards": "skill",
    }
    guard = train("guard", **alone, skills=continuous, skill_steps=2)
    run = train("run", instinct=guard, skill_steps=2)
    found = scores(run, capsys)
    assert found["return_mean"] > 5 and found["cost_mean"] < 1.5
    assert run.metrics[-1]["cumulative_cost"] < 0.1 * QUICK["steps"], "of 40% with no instinct"
    assert RunFolder.open(run.path).earlier_steps() == 40_960 + QUICK["steps"], (
        "each stage counts once"
    )
    assert_exports(run)
    with pytest.raises(mcpjax.UsageError, match="continuous skills"):
        train("numbered", **alone, skills=skilled, skill_steps=2)
    other = shutil.copytree(continuous, "other")
    with np.load(continuous.path / "policies/latest.npz") as arrays:
        changed = {**arrays, "mlp/mean/kernel": -arrays["mlp/mean/kernel"]}
    np.savez(Path(other, "policies/best.npz"), **changed)
    with pytest.raises(mcpjax.UsageError, match="was trained on skills that differ"):
        train("mixed", instinct=guard, skills=other, skill_steps=2)


def test_continuous_skills_go_their_way(continuous):
    angles = np.linspace(0, 2 * np.pi, 12, endpoint=False)
    skills, obs = np.stack([np.cos(angles), np.sin(angles)], axis=1), EAST_AND_WEST[[0] * 12]
    # Clipping would turn every action into one of the four diagonals.
    went = np.asarray(continuous.policy().distribution(obs, skill=skills).mode())
    directions = went / np.linalg.norm(went, axis=1, keepdims=True)
    assert np.sum(directions[:6] * directions[6:], axis=1).mean() < -0.8
    with pytest.raises(mcpjax.UsageError, match="vector of 2 floats"):
        continuous.policy().predict(EAST_AND_WEST, skill=[1.0, 0, 0])


def test_the_example_adds_an_objective_and_a_network(capsys, monkeypatch):
    shutil.copy(probes.ROOT / "examples/curiosity.py", ".")
    assert main(["list", "--import", "curiosity.py"]) == 0
    run = train("run", objective="curiosity", policy={"kind": "gated"})
    assert scores(run, capsys)["return_mean"] > 11
    with np.load("run/policies/latest.npz") as arrays:
        assert arrays["objective/model"][3:5, :2].diagonal().min() > 0.3, "actions are velocities"
    last = run.metrics[-1]
    assert last["objective_reward"] == pytest.approx(last["reward"] + 0.1, abs=1e-3)
    assert_exports(run)
    monkeypatch.delitem(NETWORKS, "gated")
    with pytest.raises(mcpjax.UsageError, match=r"'gated'.*--import"):
        mcpjax.load("run")
