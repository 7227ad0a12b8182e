import json
from pathlib import Path

import pytest

import mcpjax
from mcpjax.cli.main import COMMANDS, main
from mcpjax.config.schema import Config
from mcpjax.config.settings import settings_of
from tests import probes


def test_list(capsys):
    assert main(["list"]) == 0
    names = {line.split()[0] for line in capsys.readouterr().out.splitlines() if line}
    assert {"ant-mcp", "ant-mlp", "ant", "pretrained:ant-mcp"} <= names


def test_every_setting_is_a_flag_with_help(capsys):
    with pytest.raises(SystemExit):
        main(["train", "--help", "all"])
    printed = " ".join(capsys.readouterr().out.split())
    # Since Python 3.13, a flag that has another spelling is followed by a comma.
    words = set(printed.replace(",", " ").split())
    assert {f"--{key.replace('_', '-')}" for key in settings_of(Config())} <= words
    assert "--ppo.learning-rate X Adam's step size at the start." in printed


@pytest.mark.parametrize("command", COMMANDS)
def test_help_fits_a_screen_or_two(command, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    with pytest.raises(SystemExit):
        main([command, "--help"])
    assert 5 < capsys.readouterr().out.count("\n") < 48


def test_flags_reach_the_config():
    flags = "--steps 0.064k --ppo.learning_rate=3e-4 --policy.hidden 8 4 --log.tensorboard false"
    assert main(["train", str(probes.SMALL), *flags.split()]) == 0
    config = mcpjax.Run("runs/small").config
    assert (config.steps, config.ppo.learning_rate, config.policy.hidden) == (64, 3e-4, (8, 4))
    assert not Path("runs/small/tensorboard").exists()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("trian", "Did you mean 'train'?"),
        ("train", "arguments are required"),
        ("train ant-mpc", "Unknown recipe 'ant-mpc'. Did you mean 'ant-m"),
        ("train ant-mcp --ppo.learning-rte 1", "Did you mean '--ppo.learning-rate'?"),
        ("train ant-mcp --learning-rate 1", "Did you mean '--ppo.learning-rate'?"),
        ("train ant-mcp --ppo.envs 1.5", "whole number"),
        ("train ant-mcp --ppo.learning-rate -1e-3", "above 0"),
        ("train ant-mcp --engine wrap", "Did you mean 'warp'?"),
        ("eval nowhere", "not a folder"),
        ("eval pretrained:ant-mcp --episodes 0", "episodes must be at least 1"),
        ("eval pretrained:ant-mcp --task.contact-forces", "size 29 (position 13"),
        ("eval pretrained:ant-mcp --task.name target", "size 8, and the task takes 1"),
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
    script = """
import sys
from mcpjax.cli.main import main
statuses = [main(line.split()) for line in ("--help", "list", "train ant-mcp --ppo.envs 0")]
print(statuses, {"jax", "mujoco", "flax"} & set(sys.modules))
"""
    assert probes.command(program=("-c", script)).stdout.endswith("[0, 0, 2] set()\n")


def test_eval_json_is_all_of_stdout():
    line = "eval pretrained:ant-mcp --json --episodes 3 --task.episode-steps 50 --task.headings -90"
    result = probes.command(*line.split(), program=("-m", "mcpjax"))
    scores = json.loads(result.stdout)
    assert (scores["episodes"], scores["length_mean"], result.stderr) == (3, 50, "")
    assert scores["return_mean"] > 100 > scores["return_std"] > 0


def test_eval_repeats_the_score_that_chose_the_best_policy(finished, capsys):
    before = probes.contents(finished)
    main(["eval", str(finished.path), "--json", "--episodes", "4", "--seed", "0"])
    best = max(row.get("eval_return", 0) for row in finished.metrics)
    assert json.loads(capsys.readouterr().out)["return_mean"] == pytest.approx(best)
    assert probes.contents(finished) == before


def test_the_public_names():
    assert sorted(mcpjax.__all__) == [
        "Env",
        "Network",
        "Objective",
        "Policy",
        "Run",
        "State",
        "Task",
        "Teacher",
        "TrainingError",
        "UsageError",
        "check_task",
        "evaluate",
        "export",
        "load",
        "render",
        "report",
        "rollout",
        "train",
    ]
