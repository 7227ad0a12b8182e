"""Numbered policies, and Weights & Biases."""

import json
import sys

import pytest

from mcpjax import UsageError
from tests import probes


def test_numbered_policies_and_no_evaluation_change_nothing_of_training(finished):
    run = probes.train("run", log={"policy_every": 250}, eval={"every": 0})
    names = {path.stem for path in (run.path / "policies").glob("*.npz")}
    assert names == {"256", "512", "640", "latest"}
    assert probes.arrays(run, "640") == probes.arrays(finished) != probes.arrays(run, "256")
    assert run.policy(256).predict([100, 1])[0].shape == (1,)
    assert run.policy() and not any("eval_return" in row for row in run.metrics)


@pytest.mark.slow
def test_wandb_gets_every_row_offline_and_keeps_its_id_on_resume(monkeypatch, tmp_path):
    for name in ("CONFIG", "CACHE", "DATA"):
        monkeypatch.setenv(f"WANDB_{name}_DIR", str(tmp_path / name))
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    settings = {"policy.kind": "mcp", "eval.every": 0}
    probes.train("run", steps=128, log={"wandb_project": "probe", "gates_every": 1000}, **settings)
    run = probes.train("run", steps=192, **settings)
    files = sorted(run.path.glob("wandb/offline-run-*/*.wandb"))
    assert len(files) == 2 and len({file.name for file in files}) == 1
    rows = [row for file in files for row in history(file)]
    assert [row["step"] for row in rows] == [64, 128, 192]
    assert [row["reward"] for row in rows] == pytest.approx([r["reward"] for r in run.metrics])
    assert len(list(run.path.glob("wandb/offline-run-*/files/media/images/gates*.png"))) == 2


def history(file):
    """The logged rows. After a header, a small file is records with a 7-byte prefix each."""
    from wandb.proto.wandb_internal_pb2 import Record

    content, start = file.read_bytes(), 7
    while start < len(content):
        end = start + 7 + int.from_bytes(content[start + 4 : start + 6], "little")
        record, start = Record.FromString(content[start + 7 : end]), end
        if items := record.history.item:
            yield {i.key or ".".join(i.nested_key): json.loads(i.value_json) for i in items}


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", None)
    with pytest.raises(UsageError, match="pip install wandb"):
        probes.train("run", log={"wandb_project": "probe"})
