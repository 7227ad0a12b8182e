"""Recipes are TOML files, and a user's file can do all that they do."""

import functools
from pathlib import Path

import pytest

from mcpjax import UsageError
from mcpjax.cli.main import main
from mcpjax.config.files import to_toml
from mcpjax.config.recipes import PRESETS, load_recipe, recipe_files
from mcpjax.config.settings import settings_of
from mcpjax.runs.folder import RunFolder
from mcpjax.runs.plan import ignored_settings, make_plan
from mcpjax.runs.request import Request

OWN = """
recipe = "ant-mcp"
steps = "3M"
ppo.gamma = 0.9

[stage]
primitives = "ant-mcp-270"

[cpu]
ppo.envs = 32
ppo.gamma = 0.8

[accelerator]
ppo.envs = 1024
"""


def planned(source, **settings):
    return make_plan(Request.read(source, settings), RunFolder(Path("out").resolve()))


def from_text(text, **settings):
    Path("mine.toml").write_text(text)
    return planned("mine.toml", **settings)


def by_stage(plan):
    return [settings_of(stage.config) | {"name": ""} for stage in plan.stages()]


@pytest.mark.parametrize("recipe", recipe_files())
def test_a_recipe_plans_alike_from_its_name_its_shown_text_and_its_runs_config(recipe, capsys):
    assert main(["show", recipe]) == 0
    shown = capsys.readouterr().out
    task = {"name": "point-goal"} if load_recipe(recipe).is_general else {}
    task |= {"clip": "dance.csv"} if recipe == "g1-tracking" else {}
    for preset in PRESETS:
        plan = planned(recipe, preset=preset, task=task)
        saved = from_text(shown, preset=preset, task=task)
        assert plan.config.preset == preset and by_stage(saved) == by_stage(plan)
        alone = from_text(shown.replace(f'recipe = "{recipe}"', ""), preset=preset, task=task)
        assert by_stage(alone) == by_stage(plan), "the text holds every setting"
        assert [*ignored_settings(plan), *ignored_settings(saved)] == []

        Path("copy.toml").write_text(to_toml(plan.config).replace(plan.config.name, "renamed", 1))
        copy = Request.read("copy.toml", {"name": plan.config.name})
        assert copy.new_config(bool) == plan.config
        if not plan.earlier:
            assert list(ignored_settings(planned("copy.toml"))) == []


def test_a_teachers_stage_has_no_history():
    plan = planned("go1-rough-blind", normalize={"frames": 3})
    assert [stage.config.normalize.frames for stage in plan.stages()] == [1, 3]


def test_a_users_file_has_a_base_presets_and_a_stage():
    plan = functools.partial(from_text, OWN)
    cpu, accelerator = (plan(preset=preset).config for preset in PRESETS)
    assert (cpu.ppo.envs, cpu.ppo.gamma, cpu.steps) == (32, 0.8, 3_000_000)
    assert (accelerator.ppo.envs, accelerator.ppo.gamma) == (1024, 0.9)
    assert accelerator.task == planned("ant-mcp", preset="accelerator").config.task
    assert plan(preset="cpu", ppo={"envs": 16}).config.ppo.envs == 16
    assert [stage.config.name for stage in plan().stages()] == ["ant-mcp-270", "mine"]
    assert not plan(primitives="pretrained:ant-mcp").earlier


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[stage]\nsteps = "ant-mcp"', "stage takes one setting that names a run"),
        ('[stage]\ninit = "ant-mcp"\nskills = "ant-skills"', "stage takes one setting"),
        ('steps = "1M"\n[stage]\ninit = "ant-mpc"', "Did you mean 'ant-m"),
        ("[accelerator]\nppo.env = 8", "Did you mean 'ppo.envs'"),
        ("[cpu]\nseed = 1", "seed cannot depend on the preset"),
        ('safety.trains = "both"', "Unknown setting 'safety.trains'"),
        ('discovery.learner = "sac"', "Unknown setting 'discovery.learner'"),
        ('discovery.critic = "mlp"', "Unknown setting 'discovery.critic'"),
        ('learner = "auto"', "Unknown learner 'auto'"),
        ('recipe = "shielded"', "Unknown recipe 'shielded'"),
    ],
)
def test_a_mistake_in_a_file_is_named(text, message):
    with pytest.raises(UsageError, match=message):
        from_text(text, preset="cpu")


def test_a_deleted_name_is_unknown_on_the_command_line(capsys):
    assert main(["train", "shielded"]) == 2
    assert "Unknown recipe 'shielded'" in capsys.readouterr().err
    assert main(["train", "ant-mlp", "--safety.trains", "both"]) == 2
    assert "Unknown" in capsys.readouterr().err


def test_a_setting_that_is_added_to_a_copy_of_a_config_must_have_an_effect():
    text = to_toml(planned("ant-mlp").config).replace("skill_steps = 10", "skill_steps = 7")
    (sentence,) = ignored_settings(from_text(text))
    assert sentence.startswith("skill_steps has no effect")
