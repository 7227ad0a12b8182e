"""Learning under a cost, from the command to the run folder."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import mcpjax
from mcpjax import UsageError
from mcpjax.agents.player import Player
from mcpjax.cli.main import main
from mcpjax.config.recipes import recipe_files
from mcpjax.methods import scheme_of
from mcpjax.methods.evaluator import Evaluator
from mcpjax.reports.curves import histories
from mcpjax.reports.safety import cost_against_return
from mcpjax.runs.experiments import experiments
from mcpjax.runs.request import Request
from tests import probes
from tests.learning.trainers import act, rewind, trained

GREEN_AND_RED = np.array([[0, 1], [1, 1]])
INSTINCT = {"instinct_penalty": 5, "random_action_fraction": 0.5}


def train(out, **settings):
    return probes.train(out, **probes.at_crossing(**settings))


def scores(capsys, *arguments):
    assert main(["eval", *map(str, arguments), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def stops_only_at_red(run):
    green, red = run.policy("latest").predict(GREEN_AND_RED, deterministic=True)[0].ravel()
    return green > 0.7 and red <= 0


@pytest.fixture(scope="module")
def reckless(tmp_path_factory):
    return train(tmp_path_factory.mktemp("reckless") / "run", eval={"every": 640})


@pytest.fixture(scope="module")
def protected(tmp_path_factory, reckless):
    out = tmp_path_factory.mktemp("protected") / "run"
    return train(out, init=reckless, trains="instinct", safety=INSTINCT)


@pytest.mark.slow
def test_costs_add_up_and_the_best_policy_keeps_to_a_given_limit(reckless):
    rows = reckless.metrics
    costs = np.cumsum([round(row["cost"] * probes.UPDATE) for row in rows])
    assert [row["cumulative_cost"] for row in rows] == costs.tolist()
    assert not stops_only_at_red(reckless)
    costs = [(row["eval_cost"], row["eval_return"]) for row in rows if "eval_cost" in row]
    _, score = max((cost == 0, gain - cost) for cost, gain in costs)
    with np.load(reckless.path / "policies/best.npz") as best:
        assert best["score"] == pytest.approx(score)


@pytest.mark.slow
def test_a_safe_policy_beats_any_other_also_after_resuming(monkeypatch):
    # The first evaluation is of the untrained policy.
    results = iter([(0, 0), (500, 30), (1, 25), (0, 0), (900, 26)])
    names = ("return_mean", "cost_mean")
    monkeypatch.setattr(
        Evaluator, "__call__", lambda *_: dict(zip(names, next(results), strict=True))
    )
    settings = {"task.name": "crossing", "safety.penalty": 1, "eval.every": 64}
    for steps in (128, 256):
        run = probes.train("run", steps=steps, ppo=probes.CONSTANT, **settings)
    with np.load(run.path / "policies/best.npz") as stored:
        assert stored["step"] == 128


@pytest.mark.parametrize(
    ("safety", "counts"),
    [
        ({}, False),
        ({"penalty": 1}, True),
        ({"method": "lagrangian"}, True),
        ({"cost_limit": 24}, True),
    ],
)
def test_the_cost_counts_against_a_policy_only_if_safety_was_asked_for(safety, counts):
    scheme = scheme_of(probes.config(task={"name": "crossing"}, safety=safety))
    env = probes.environment("crossing")
    evaluator = Evaluator(scheme, Player(scheme.stack(env.spaces).agent, env), 1)
    assert (evaluator.rank({"return_mean": 900, "cost_mean": 26}) < 900) == counts
    assert all(method.accepts({"eval_cost": 26}) for method in scheme.methods) != counts


@pytest.mark.slow
def test_a_penalty_teaches_care_and_the_logged_reward_is_still_the_tasks():
    trainer = probes.trainer(probes.config(**probes.at_crossing(safety={"penalty": 10})))
    state, rows = trained(trainer, 100)
    green, red = act(trainer.course.agent, state.params, GREEN_AND_RED)[0].ravel()
    assert green > 0.7 and red <= 0
    assert rows[0]["cost"] > 0.1 and abs(rows[0]["reward"]) < 0.3


@pytest.mark.slow
def test_the_lagrangian_penalty_follows_the_cost():
    run = train(
        "run",
        safety={"method": "lagrangian", "penalty_rate": 0.1, "cost_limit": 0.2},
        eval={"every": 0},
        seed=1,
    )
    penalty, cost = 0, 0.2
    for row in run.metrics:
        cost = row.get("episode_cost", cost)
        penalty = max(0, penalty + 0.1 * (cost - 0.2))
        assert row["penalty"] == pytest.approx(penalty, abs=1e-4)
    assert stops_only_at_red(run)


@pytest.mark.slow
def test_an_instinct_learns_to_stop_a_frozen_policy(protected, reckless, capsys):
    assert stops_only_at_red(protected)
    assert probes.arrays(reckless, "best").items() - probes.arrays(protected).items() <= {
        ("step", probes.arrays(reckless, "best")["step"])
    }
    found = scores(capsys, protected.path)
    assert found["cost_mean"] == 0
    assert found["unguarded_cost_mean"] == scores(capsys, reckless.path)["cost_mean"] > 4


@pytest.mark.slow
def test_a_new_policy_learns_safely_under_the_frozen_instinct(protected, reckless):
    run = train("run", instinct=protected, eval={"every": 0})
    assert stops_only_at_red(run)
    assert run.metrics[-1]["cumulative_cost"] < reckless.metrics[-1]["cumulative_cost"] / 10
    before = {k: x for k, x in probes.arrays(protected, "best").items() if "instinct/" in k}
    assert "instinct/observations/mean" in before
    assert before.items() <= probes.arrays(run).items()


@pytest.mark.slow
def test_turns_and_costs_resume_with_the_same_bits_when_no_episode_ends():
    settings = {"trains": ["policy", "instinct"], "safety.turn_updates": 2, "eval.every": 0}
    settings |= {"ppo": probes.CONSTANT, "task.episode_steps": 10**6}
    run = train("run", steps=384, **settings)
    whole, rows = probes.arrays(run), run.metrics
    rewind(run)
    run = train("run", steps=384, **settings)
    assert probes.arrays(run) == whole
    costs = [[row["cumulative_cost"] for row in each] for each in (rows, run.metrics)]
    assert costs[0] == costs[1] == sorted(set(costs[0]))
    assert not any("episode_return" in row for row in rows)
    assert cost_against_return(histories(experiments(["run"]))) is None


@pytest.mark.slow
def test_one_command_trains_all_three_stages(monkeypatch):
    small = Request.read(probes.SMALL, probes.at_crossing(steps=64, eval={"every": 0})).explicit
    recipes = {
        "crossing-reckless": {},
        "crossing-instinct": {"trains": ["instinct"], "stage.init": "crossing-reckless"},
        "crossing-safe": {"safety.method": "instinct", "stage.instinct": "crossing-instinct"},
    }
    for name, own in recipes.items():
        lines = (f"{key} = {json.dumps(x)}\n" for key, x in (small | own).items())
        (path := Path(f"{name}.toml").absolute()).write_text("".join(lines))
        monkeypatch.setitem(recipe_files(), name, path)
    run = mcpjax.train("crossing-safe", "run")
    assert json.loads((run.path / "run.json").read_text())["parts"][0]["steps"] == 128
    assert Path("run/stages/instinct/stages/init/policies").is_dir()
    shutil.rmtree("run/stages")
    assert mcpjax.train("crossing-safe", "run", steps=128).metrics[-1]["step"] == 128


def test_a_recipe_needs_no_earlier_stage_without_its_instinct():
    request = Request.read("point-buttons", {"safety.method": "penalty"})
    assert request.earlier_stage(request.new_config(lambda: False)) is None


class Brief(probes.Constant, name="brief"):
    def cost(self, state):
        return 1


def test_a_lagrangian_goes_by_the_cost_of_whole_episodes():
    """They cost 10 and end after 10 of their 1,000 steps, under a limit of 25."""
    task = {"name": "brief", "episode_steps": 1000, "lifetimes": [10]}
    safety = {"method": "lagrangian", "penalty": 1, "cost_limit": 25}
    _, rows = trained(probes.trainer(probes.config(task=task, safety=safety)), 5)
    assert [row.get("episode_length") for row in rows] == [None, None, 10, 10, 10]
    assert [row["penalty"] for row in rows] == pytest.approx([1, 1, 0.985, 0.97, 0.955])


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("ant-mlp --safety.penalty 1", "needs a task with hazards"),
        ("ant-mlp --instinct pretrained:point-instinct", "needs a task with hazards"),
        ("point-goal --safety.method instinct", "give --instinct RUN"),
        (
            "point-goal --safety.method lagrangian --trains policy instinct",
            "needs safety.method instinct",
        ),
        ("point-goal --trains instinct", "give --init RUN"),
        ("point-goal --normalize.warmup-steps 100", "A warm-up would ignore the hazards"),
        ("point-goal --task.arena 1 2", "the least and the most x"),
        ("point-goal --task.hazards 200 --task.arena -1 1 -1 1", "no room for task.hazards"),
        ("point-instinct --safety.hold-steps 7", "must divide ppo.rollout_steps"),
        ("point-buttons --task.buttons 1", "2 or more"),
        ("point-buttons --instinct pretrained:ant-mcp", "has no instinct"),
        ("nav-evolution --skills pretrained:ant-skills", "but not both"),
        ("point-goal --init pretrained:point-instinct", "relies on its instinct"),
        ("point-goal --task.name navigation --instinct pretrained:point-instinct", "accelerometer"),
        ("nav-evolution --evolution.population 5", "must be even"),
        ("nav-evolution --evolution.population 100k --ppo.envs 4096 --steps 9000G", "GB of memory"),
        ("nav-evolution --task.name point-goal", "numbered goals"),
        ("nav-evolution --steps 1000", "less than one generation"),
    ],
)
def test_a_mistake_writes_nothing(command, message, capsys):
    assert main(["train", *command.split(), "--out", "run"]) == 2
    assert message in capsys.readouterr().err
    assert not Path("run").exists()


@pytest.mark.slow
def test_a_guarded_policy_is_no_primitive(protected):
    with pytest.raises(UsageError, match="relies on its instinct"):
        train("run", primitives=[protected, protected], policy={"kind": "mcp"})


@pytest.mark.slow
def test_the_pretrained_instinct_guards_the_pretrained_policy_of_another_task(capsys):
    found = scores(capsys, "pretrained:point-buttons", "--episodes", 8)
    assert found["cost_mean"] < found["unguarded_cost_mean"] / 5 and found["goals_mean"] >= 5


@pytest.mark.slow
def test_the_report_has_the_three_panels(protected):
    assert main(["report", "pretrained:point-buttons", str(protected.path), "--out", "r"]) == 0
    names = {path.stem.removeprefix("1-point-buttons-") for path in Path("r").glob("*.png")}
    assert {"hazard-map", "critic-values", "cost-return"} <= names
