"""Starting from other runs: --primitives and --init."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import mcpjax
from mcpjax import UsageError
from mcpjax.config.files import read_settings
from tests import probes

MCP = {"kind": "mcp"}
ONE_UPDATE = {"steps": probes.UPDATE, "eval": {"every": 0}}
OBS = np.array([[30.0, 1.0], [100.0, -1.0], [220.0, 1.0]])


def frozen(run, index=0):
    prefix = f"frozen/{index}/"
    return {
        k.removeprefix(prefix): x for k, x in probes.arrays(run).items() if k.startswith(prefix)
    }


def test_every_frozen_array_is_byte_identical(gated, transferred):
    source = probes.arrays(gated, "best")
    assert {"primitives/encoder/0/kernel", "observations/var"} < frozen(transferred).keys()
    assert frozen(transferred).items() <= source.items()
    assert {name for name in source if name.startswith("primitives/")} < frozen(transferred).keys()
    assert probes.arrays(transferred)["gate/output/kernel"] != source["gate/output/kernel"]


@pytest.mark.slow
def test_the_run_outlives_its_source_and_resumes_to_the_same_bits(gated, transferred):
    shutil.copytree(gated, "a, [source]")
    probes.train("run", policy=MCP, primitives="a, [source]", ppo=probes.CONSTANT, steps=320)
    shutil.rmtree("a, [source]")
    Path("run").rename("moved")
    run = probes.train("moved", policy=MCP, primitives="a, [source]", steps=640)
    assert probes.arrays(run) == probes.arrays(transferred)
    (part,) = json.loads(Path("moved/run.json").read_text())["parts"]
    with np.load(gated.path / "policies/best.npz") as best:
        assert (part["path"], part["steps"]) == ("parts/primitives-0", best["step"])
    assert (
        part["from"] == "a, [source]" and str(Path.cwd()) not in Path("moved/run.json").read_text()
    )


@pytest.mark.slow
def test_its_config_trains_the_same_run_from_the_copies(transferred):
    again = mcpjax.train(transferred.path / "config.toml", "again")
    assert probes.arrays(again) == probes.arrays(transferred)
    assert mcpjax.train("again/config.toml", "again").metrics == again.metrics


def test_other_primitives_cannot_resume_it(transferred):
    with pytest.raises(UsageError, match=r"primitives: .* in the folder"):
        probes.train(transferred, primitives="pretrained:ant-mcp")


@pytest.mark.slow
def test_a_transfer_hands_on_its_primitives(gated, transferred):
    run = probes.train("run", policy=MCP, primitives=transferred, init=transferred, **ONE_UPDATE)
    assert frozen(run) == frozen(transferred)


@pytest.mark.slow
def test_flat_runs_of_any_size_are_a_primitive_each(finished):
    other = probes.train("other", policy={"hidden": [4, 4]}, **ONE_UPDATE)
    policy = MCP | {"primitives": 2}
    run = probes.train("run", policy=policy, primitives=[finished, other], **ONE_UPDATE)
    assert frozen(run, 1).items() <= probes.arrays(other).items()
    weights = run.policy().gate_weights(OBS)
    actions = np.hstack([r.policy().predict(OBS, deterministic=True)[0] for r in (finished, other)])
    with np.load(run.path / "policies/latest.npz") as arrays:
        log_stds = np.hstack([arrays[f"frozen/{i}/mlp/log_std"] for i in range(2)])
    precision = weights * np.exp(-2 * log_stds)
    expected = (precision * actions).sum(axis=1) / precision.sum(axis=1)
    action, _ = run.policy().predict(OBS, deterministic=True)
    np.testing.assert_allclose(action[:, 0], expected, atol=1e-5)


@pytest.mark.slow
def test_the_goal_may_have_another_size():
    small = {"envs": 2, "rollout_steps": 4, "minibatches": 1}
    run = mcpjax.train(
        "ant-transfer",
        primitives="pretrained:ant-mcp",
        task={"name": "ant-waypoints"},
        ppo=small,
        engine="native",
        **ONE_UPDATE | {"steps": 8},
    )
    assert run.policy().gate_weights(np.zeros(32)).shape == (8 + 1,)
    assert run.config.task.end_when_flipped, "the recipe's settings of the Ant carry over"
    assert frozen(run).items() <= probes.arrays(mcpjax.Run("pretrained:ant-mcp"), "best").items()


@pytest.mark.slow
def test_init_starts_from_the_policy_and_trains_all_of_it(gated):
    ppo = {"learning_rate": 1e-4}
    Path("plain.toml").write_text("[ppo]\nenvs = 8\nrollout_steps = 8\n[task]\nname = 'target'")
    run = mcpjax.train("plain.toml", init=gated, ppo=ppo, **ONE_UPDATE)
    assert run.config.policy == gated.config.policy
    with (
        np.load(gated.path / "policies/best.npz") as before,
        np.load(run.path / "policies/latest.npz") as after,
    ):
        assert after["observations/samples"][1] == before["observations/samples"][1] + 64
        for name in ("primitives/encoder/0/kernel", "gate/output/kernel", "value/output/kernel"):
            assert 0 < np.abs(after[name] - before[name]).max() < 0.005


@pytest.mark.slow
def test_a_recipe_given_no_primitives_trains_them_first(ship_recipe):
    changes = {"policy.kind": "mcp", "steps": 128, "eval.every": 0}
    ship_recipe("first", read_settings(probes.SMALL) | changes)
    ship_recipe("second", {"recipe": "first", "stage.primitives": "first"})
    run = mcpjax.train("second", seed=3, steps=64)
    stage = mcpjax.Run(run.path / "stages/primitives")
    assert (stage.config.seed, stage.config.steps, run.config.steps) == (3, 128, 64)
    assert frozen(run).items() <= probes.arrays(stage).items()
    assert len(mcpjax.train("second", seed=3, steps=128).metrics) == 2


@pytest.mark.parametrize(
    ("recipe", "settings", "message"),
    [
        ("ant-transfer", {"primitives": "nowhere"}, "nowhere is not a folder"),
        ("ant-transfer", {"primitives": "mlp"}, "Give an MCP run, or two or more MLP runs"),
        ("ant-transfer", {"primitives": "mcp"}, "actions of size 1, but the task expects size 8"),
        ("ant-mlp", {"primitives": "mcp"}, "needs a gate.*--policy.kind mcp"),
        ("ant-mlp", {"init": "pretrained:ant-mcp"}, "holds an mcp policy.*--policy.kind mcp"),
        ("ant-mlp", {"init": "mlp"}, "actions of size 1, but the task expects size 8"),
        ("ant-mcp", {"init": "transfer"}, "add --primitives transfer"),
        ("ant-mcp", {"policy.explore": "weights"}, "needs frozen primitives"),
        (
            "ant-mcp",
            {"init": "pretrained:ant-mcp", "task.name": "ant-waypoints"},
            "size 29 .* have size 32 .* use --primitives",
        ),
        (
            "ant-transfer",
            {"primitives": "pretrained:ant-mcp", "policy.primitives": 4},
            "policy.primitives is 4, .* needs 8",
        ),
    ],
)
def test_a_source_of_the_wrong_kind(recipe, settings, message, finished, gated, transferred):
    for name, run in {"mlp": finished, "mcp": gated, "transfer": transferred}.items():
        Path(name).symlink_to(run)
    with pytest.raises(UsageError, match=message):
        mcpjax.train(recipe, "out", **settings)
    assert not Path("out").exists()
