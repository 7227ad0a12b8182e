"""What is settled, refused and warned of before anything trains."""

from pathlib import Path

import jax
import pytest

import mcpjax
from mcpjax.learning.rollout import as_numbers
from mcpjax.cli.main import main
from mcpjax.config.files import to_toml
from mcpjax.config.recipes import RECIPES
from mcpjax.runs.request import Request
from mcpjax.runs.plan import ignored_settings, make_plan, refuse_ignored_settings
from mcpjax.runs.folder import RunFolder
from tests import golden, probes


def warnings_for(recipe, **settings):
    request = Request.read(recipe, settings)
    return list(ignored_settings(request, make_plan(request, RunFolder(Path("out").resolve()))))


@pytest.mark.parametrize(
    ("recipe", "settings", "message"),
    [
        ("ant-hierarchy", {"policy.explore": "weights"}, "needs frozen primitives"),
        ("ant-hierarchy", {"task.name": "point-goal"}, "actions of size 8, and the task takes 2"),
        ("ant-hierarchy", {"trains": ["selector", "gate"]}, "the skills is an mlp"),
        (
            "ant-hierarchy",
            {"ppo.envs": 2**20, "ppo.rollout_steps": 4096, "steps": "1000G"},
            "GB of memory",
        ),
        ("ant-hierarchy", {"learner": "sac"}, "SAC trains one plain policy"),
        ("ant-hierarchy", {"objective": "mine"}, "'mine'.* import it first"),
        ("ant-hierarchy", {"init": golden.FIXTURES / "format-1-mlp"}, "no skills to choose among"),
        ("point-buttons", {"primitives": "pretrained:ant-mcp", "policy.kind": "mcp"}, "size 8"),
        ("ant-mcp", {"trains": "gate"}, "leaves out the primitives"),
        ("ant-mlp", {"trains": "selector"}, "this run has none. It has: policy"),
        ("ant-mlp", {"trains": "polcy"}, "policy"),
        ("car-skills", {"discovery.dimensions": 2}, "is for numbered skills"),
    ],
)
def test_a_refusal_comes_before_any_stage_and_leaves_nothing(
    recipe, settings, message, monkeypatch
):
    monkeypatch.setattr("mcpjax.runs.build.train_to_budget", lambda *_: pytest.fail("It trained."))
    with pytest.raises(mcpjax.UsageError, match=message):
        mcpjax.train(recipe, "out", **settings)
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("recipe", "key", "value"),
    [
        ("ant-mlp", "discovery.learner", "sac"),
        ("ant-mlp", "policy.primitives", 4),
        ("ant-mcp", "skill_steps", 5),
        ("ant-mcp", "ppo.target_kl", 0.5),
        ("ant-hierarchy", "ppo.target_std", 0.5),
        ("ant-hierarchy", "discovery.bound", "nce"),
        ("car-skills-sac", "ppo.learning_rate", 1),
        ("point-goal", "safety.wanderers", 0.5),
    ],
)
def test_a_setting_that_the_method_ignores_is_named(recipe, key, value):
    (warning,) = warnings_for(recipe, **{key: value})
    assert warning.startswith(f"{key} has no effect on this run: it is for ")


def test_an_ignored_setting_is_refused_unless_an_earlier_stage_uses_it(monkeypatch):
    assert warnings_for("ant-hierarchy", discovery={"skills": 4}) == []
    monkeypatch.setattr("mcpjax.api.launch.refuse_ignored_settings", refuse_ignored_settings)
    with pytest.raises(mcpjax.UsageError, match=r"skill_steps has no effect.*Leave it out"):
        mcpjax.train("ant-mcp", "out", skill_steps=5)
    assert not Path("out").exists()


@pytest.mark.parametrize("name", ["format-1-mlp", "format-1-sac", "format-2-stack"])
def test_a_stored_config_is_valid_input_with_its_unused_settings(name):
    assert warnings_for(golden.FIXTURES / name / "config.toml") == []


@pytest.mark.parametrize("recipe", [name for name, x in RECIPES.items() if not x.needs])
def test_a_runs_own_config_gets_no_warning(recipe):
    task = {"task.name": "point-goal"} if RECIPES[recipe].is_general else {}
    plan = make_plan(Request.read(recipe, task), RunFolder(Path("out")))
    Path("config.toml").write_text(to_toml(plan.config))
    assert warnings_for("config.toml") == []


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
    assert (point.substeps, point.episode_steps, point.solver_iterations) == (10, 1000, 100)
    assert point.hazards == 3


def test_the_usual_words_are_taken_too():
    settings = {"task.name": "place-cradle", "task.curriculum_start_fraction": 0.5}
    config = Request.read("mlp", settings | {"discovery.discriminator": "linear"}).new_config(bool)
    assert (config.task.head_starts, config.discovery.critic) == (0.5, "linear")
    assert Request.read("shielded", {}).recipe == "guarded"


def test_a_lagrangian_goes_by_the_cost_of_whole_episodes():
    """They cost 10 and end after 10 of their 1,000 steps, under a limit of 25."""

    class Brief(probes.Constant):
        def step(self, left, action, key):
            left, step = super().step(left, action, key)
            return left, step._replace(metrics={"cost": step.reward})

    safety = {"method": "lagrangian", "penalty": 1, "cost_limit": 25}
    config = probes.config(task={"name": "crossing", "episode_steps": 1000}, safety=safety)
    method = probes.trainer(config, Brief(1000, lifetimes=(10,)))
    state, update, rows = jax.jit(method.init)(jax.random.key(0)), jax.jit(method.update), []
    for _ in range(5):
        state, metrics = update(state, 9.0)
        rows.append(as_numbers(metrics))
    assert [row.get("episode_length") for row in rows] == [None, None, 10, 10, 10]
    assert [row["penalty"] for row in rows] == pytest.approx([1, 1, 0.985, 0.97, 0.955])


def test_eval_does_not_replay_the_episodes_that_chose_the_best(finished, capsys):
    def score(*flags):
        assert main(["eval", str(finished.path), "--json", "--episodes", "4", *flags]) == 0
        return capsys.readouterr().out

    best = max(row.get("eval_return", 0) for row in finished.metrics)
    assert f"{best:.2f}"[:-1] in score("--seed", "0") != score() == score()
