import json
from pathlib import Path

import pytest

from mcpjax.cli.commands import COMMANDS
from mcpjax.cli.main import main
from mcpjax.config.declared import field_docs
from mcpjax.config.recipes import GROUPS, recipe_files
from mcpjax.config.schema import Config, PPOConfig
from mcpjax.config.settings import settings_of
from mcpjax.runs.request import Request
from tests import probes


def test_list_shows_the_recipes_in_groups(capsys):
    assert main(["list"]) == 0
    blocks = [block.splitlines() for block in capsys.readouterr().out.split("\n\n")]
    *recipes, tasks, pretrained = ({x.split()[0] for x in lines[1:]} for lines in blocks)
    assert [lines[0].partition(": ")[2] for lines in blocks[:-2]] == list(GROUPS.values())
    assert sorted(name for group in recipes for name in group) == sorted(recipe_files())
    assert {"ant-mcp", "ant-mlp"} <= recipes[0] and "hopper" not in recipes[0]
    assert {"ant", "go1-joystick", "brax:NAME"} <= tasks and "pretrained:ant-mcp" in pretrained
    assert all(line.split()[1:] for lines in blocks for line in lines), "each has a summary"


@pytest.mark.parametrize("preset", ["cpu", "accelerator"])
@pytest.mark.parametrize("recipe", ["ant-mcp", "ant-hierarchy"])
def test_show_prints_a_file_that_trains_as_the_recipe_does(recipe, preset, capsys):
    assert main(["show", recipe]) == 0
    (path := Path(f"{recipe}.toml")).write_text(capsys.readouterr().out)
    shown, shipped = (Request.read(x, {"preset": preset}) for x in (path, recipe))
    assert shown.new_config(bool) == shipped.new_config(bool) and shown.stage == shipped.stage


def test_every_setting_is_a_flag_with_help(capsys):
    with pytest.raises(SystemExit):
        main(["train", "--help", "all"])
    printed = " ".join(capsys.readouterr().out.split())
    # Since Python 3.13, a flag that has another spelling is followed by a comma.
    words = set(printed.replace(",", " ").split())
    assert {f"--{key.replace('_', '-')}" for key in settings_of(Config())} <= words
    assert f"--ppo.learning-rate X {field_docs(PPOConfig)['learning_rate']}" in printed
    assert {"--task.headings", "--task.hazards"} <= words


@pytest.mark.parametrize("command", COMMANDS)
def test_help_fits_a_screen_or_two(command, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    with pytest.raises(SystemExit):
        main([command, "--help"])
    assert 5 < capsys.readouterr().out.count("\n") < 48


def test_flags_reach_the_config(monkeypatch):
    monkeypatch.setattr("mcpjax.api.launch.launch", (requests := {}).update)
    flags = "--steps 0.064k --ppo.learning_rate=3e-4 --policy.hidden 8 4 --log.tensorboard false"
    assert main(["train", str(probes.SMALL), *flags.split()]) == 0
    config = requests[Path("runs/small")].new_config(bool)
    assert (config.steps, config.ppo.learning_rate, config.policy.hidden) == (64, 3e-4, (8, 4))
    assert not config.log.tensorboard


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("trian", "Did you mean 'train'?"),
        ("train", "arguments are required"),
        ("train ant-mpc", "Unknown recipe 'ant-mpc'. Did you mean 'ant-m"),
        ("train ant-mcp --ppo.learning-rte 1", "Did you mean '--ppo.learning-rate'?"),
        ("train ant-mcp --learning-rate 1", "Did you mean '--ppo.learning-rate'?"),
        ("train ant-mcp --stpes 1", "Did you mean '--steps'?"),
        ("train ant-mcp --headings 90", "'--task.headings'"),
        ("train ant-mcp --task.haedings 90", "Did you mean '--task.headings'?"),
        ("show ant-mpc", "Unknown recipe 'ant-mpc'"),
        ("train ant-mcp --ppo.envs 1.5", "whole number"),
        ("train ant-mcp --ppo.learning-rate -1e-3", "above 0"),
        ("train ant-mcp --engine wrap", "Did you mean 'warp'?"),
        ("eval nowhere", "not a folder"),
        ("eval pretrained:ant-mcp --episodes 0", "episodes must be at least 1"),
        ("eval pretrained:ant-mcp --task.contact-forces", "size 29 (position 13"),
        ("eval pretrained:ant-mcp --task.name target", "size 8, but the task expects size 1"),
    ],
)
def test_a_mistake_gives_one_message_and_status_2(line, message, capsys):
    assert main(line.split()) == 2
    printed = capsys.readouterr()
    assert printed.out == ""
    assert message in printed.err
    assert printed.err.count("\n") == 1
    assert not list(Path().iterdir())


def test_help_and_mistakes_load_no_heavy_library():
    lines = dict.fromkeys(["--help", "train --help", "train --help ppo", "list", "show hopper"], 0)
    for flag in ("--ppo.envs 0", "--steps many", "--seeds x", "--ppo.learning-rte 1", "--stpes 1"):
        lines[f"train ant-mcp {flag}"] = 2
    lines["eval pretrained:ant-mcp --episodes 0"] = 2
    script = f"""
import sys
from mcpjax.cli.main import main
for line, expected in {lines}.items():
    try:
        status = main(line.split())
    except SystemExit as stop:
        status = stop.code
    loaded = set(sys.modules) & set(["jax", "mujoco", "flax"])
    assert (status, loaded) == (expected, set()), (line, status, loaded)
"""
    result = probes.command(program=("-c", script))
    assert result.returncode == 0, result.stderr


@pytest.mark.slow
def test_eval_json_is_all_of_stdout():
    line = "eval pretrained:ant-mcp --json --episodes 3 --task.episode-steps 50 --task.headings -90"
    result = probes.command(*line.split(), program=("-m", "mcpjax"))
    scores = json.loads(result.stdout)
    assert (scores["episodes"], scores["length_mean"]) == (3, 50)
    assert all("..." in line for line in result.stderr.splitlines()), "only waits are named"
    assert scores["return_mean"] > 100 > scores["return_std"] > 0


def test_eval_repeats_the_score_that_chose_the_best_policy(finished, capsys):
    before = probes.contents(finished)
    main(["eval", str(finished.path), "--json", "--episodes", "4", "--seed", "0"])
    best = max(row.get("eval_return", 0) for row in finished.metrics)
    assert json.loads(capsys.readouterr().out)["return_mean"] == pytest.approx(best)
    assert probes.contents(finished) == before
