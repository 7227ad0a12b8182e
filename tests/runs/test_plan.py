"""What is settled and refused before anything trains."""

from pathlib import Path

import pytest

import mcpjax
from mcpjax.runs.folder import RunFolder
from mcpjax.runs.plan import ignored_settings, make_plan, refuse_ignored_settings
from mcpjax.runs.request import Request
from tests import golden


def ignored_by(recipe, **settings):
    plan = make_plan(Request.read(recipe, settings), RunFolder(Path("out").resolve()))
    return list(ignored_settings(plan))


@pytest.mark.parametrize(
    ("recipe", "settings", "message"),
    [
        ("ant-hierarchy", {"policy.explore": "weights"}, "needs frozen primitives"),
        (
            "ant-hierarchy",
            {"task.name": "navigation"},
            "actions of size 8, but the task expects size 2",
        ),
        ("ant-hierarchy", {"trains": ["selector", "gate"]}, "the skills is an mlp"),
        (
            "ant-hierarchy",
            {"ppo.envs": 2**20, "ppo.rollout_steps": 4096, "steps": "1000G"},
            "GB of memory",
        ),
        ("ant-hierarchy", {"learner": "sac"}, "SAC can train only a single MLP policy"),
        ("ant-hierarchy", {"objective": "mine"}, "'mine'.* import it first"),
        ("ant-hierarchy", {"init": golden.FIXTURES / "format-1-mlp"}, "no skills to choose among"),
        pytest.param(
            "point-buttons",
            {"primitives": "pretrained:ant-mcp", "policy.kind": "mcp"},
            "size 8",
            marks=pytest.mark.slow,
        ),
        ("ant-mcp", {"trains": "gate"}, "leaves out the primitives"),
        ("ant-mlp", {"trains": "selector"}, "this run has no such layer. It has: policy"),
        ("ant-mlp", {"trains": "polcy"}, "policy"),
        ("car-skills", {"discovery.dimensions": 2}, "is for numbered skills"),
    ],
)
def test_a_refusal_comes_before_any_stage_and_leaves_nothing(
    recipe, settings, message, monkeypatch
):
    monkeypatch.setattr("mcpjax.runs.build.train_to_budget", lambda *_: pytest.fail("It trained."))
    with pytest.raises(mcpjax.UsageError, match=message):
        mcpjax.train(recipe, "out", engine="native", **settings)
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("recipe", "key", "value"),
    [
        ("ant-mlp", "sac.tau", 0.5),
        ("ant-mlp", "policy.primitives", 4),
        ("ant-mcp", "skill_steps", 5),
        ("ant-mcp", "ppo.target_kl", 0.5),
        ("go1-navigate", "ppo.final_entropy_fraction", 0.5),
        ("ant-hierarchy", "ppo.target_std", 0.5),
        ("ant-hierarchy", "discovery.bound", "nce"),
        ("car-skills-sac", "ppo.learning_rate", 1),
        ("point-goal", "safety.random_action_fraction", 0.5),
    ],
)
def test_a_setting_that_the_method_ignores_is_named(recipe, key, value):
    (sentence,) = ignored_by(recipe, **{key: value})
    assert sentence.startswith(f"{key} has no effect on this run: it is for ")


def test_an_ignored_setting_is_refused_unless_an_earlier_stage_uses_it(monkeypatch):
    assert ignored_by("ant-hierarchy", discovery={"skills": 4}) == []
    monkeypatch.setattr("mcpjax.api.launch.refuse_ignored_settings", refuse_ignored_settings)
    with pytest.raises(mcpjax.UsageError, match=r"skill_steps has no effect.*Leave it out"):
        mcpjax.train("ant-mcp", "out", skill_steps=5)
    assert not Path("out").exists()


def test_the_safe_stack_trains_skills_and_an_instinct_first_and_takes_both_from_that():
    plan = make_plan(Request.read("ant-gather-safe", {}), RunFolder(Path("out")))
    names = [stage.config.name for stage in plan.stages()]
    assert names == ["ant-skills-agile", "ant-gather-instinct", "ant-gather-safe"]
    assert plan.config.skills == plan.config.instinct == str(plan.stages()[1].folder.path)
    request = Request.read("ant-gather-safe", {"skills": "pretrained:ant-skills-agile"})
    first, _ = make_plan(request, RunFolder(Path("out"))).stages()
    assert first.config.skills == "pretrained:ant-skills-agile"


def test_a_recipes_task_settings_stay_with_its_robot():
    def task(recipe, **settings):
        return Request.read(recipe, {"task": settings}).new_config(lambda: True).task

    assert task("ant-skills", name="ant-waypoints").episode_steps == 200
    point = task("ant-skills", name="point-goal", hazards=3)
    assert (point.substeps, point.episode_steps, point.solver_iterations) == (10, 1000, 0)
    assert point.hazards == 3
