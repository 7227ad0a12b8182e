"""Where a run may go, and what happens when its files are not as they were left."""

import errno
import json
import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest

import mcpjax
from mcpjax import UsageError
from mcpjax.runs.experiments import experiments
from mcpjax.runs.files import read_metrics
from mcpjax.runs.folder import RunFolder
from tests import probes


@pytest.fixture
def copy(finished):
    return Path(shutil.copytree(finished, "run"))


def test_a_moved_folder_with_an_awkward_name_loads_and_resumes(finished, copy):
    moved = copy.rename("mes essais \u00e9t\u00e9 [1] 100% #2 a\\b \udcff")
    actions = [
        mcpjax.load(run).predict([90, 1], deterministic=True)[0] for run in (moved, finished)
    ]
    assert actions[0] == actions[1]
    assert mcpjax.train(moved / "config.toml", moved, steps=704).metrics[-1]["step"] == 704
    assert list(Path().iterdir()) == [moved]
    assert RunFolder(moved).checkpoint_steps()[-1] == 704


def test_a_folder_of_other_files_is_refused():
    Path("thesis").mkdir()
    Path("thesis/config.toml").write_text("mine")
    with pytest.raises(UsageError, match=r"not a run's, such as config\.toml"):
        probes.train("thesis")
    assert probes.contents("thesis") == {Path("thesis/config.toml"): b"mine"}


@pytest.mark.parametrize("out", ["file", "file/run"])
def test_a_file_in_the_way_is_refused(out):
    Path("file").write_text("mine")
    with pytest.raises(UsageError, match="Cannot write to"):
        probes.train(out)
    assert Path("file").read_text() == "mine"


def test_an_unwritable_folder_is_refused(monkeypatch):
    def denied(**_):
        raise PermissionError(errno.EACCES, "Permission denied")

    Path("locked").mkdir(mode=0o555)
    if os.access("locked", os.W_OK):  # File modes do not stop root.
        monkeypatch.setattr(tempfile, "TemporaryFile", denied)
    with pytest.raises(UsageError, match=r"Cannot write to .*locked: Permission denied"):
        probes.train("locked")


def test_a_refused_request_leaves_no_folder():
    with pytest.raises(UsageError, match=r"needs at least [\d,.]+ GB.*Lower ppo\.envs to \d+"):
        probes.train("deep/run", steps="1000G", ppo={"envs": "1M", "rollout_steps": 2000})
    assert not list(Path().iterdir())


@pytest.mark.parametrize("name", ["../../x", "", "/tmp/x", "a\0", "a\x1b[2J"])
def test_a_name_stays_inside_runs(name):
    with pytest.raises(UsageError, match="name"):
        mcpjax.train(probes.SMALL, name=name)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("policies/best.npz", "best.npz is truncated.*Delete it"),
        ("policies/spec.json", "spec.json is damaged"),
        ("config.toml", "config.toml is empty"),
    ],
)
def test_a_refusal_for_an_emptied_file_changes_nothing(copy, name, message):
    (copy / name).write_text("")
    before = probes.contents(copy)
    with pytest.raises(UsageError, match=message):
        probes.train(copy, steps=704)
    assert probes.contents(copy) == before


@pytest.mark.parametrize("end", ["", "\r\n3,4.", "\n3,1,1e"])
def test_a_last_row_without_a_line_end_counts_if_it_is_whole(end):
    Path("metrics.csv").write_bytes(f"step,a,b\r\n1,,2\r\n2,0.5,{end}".encode())
    assert [row["step"] for row in read_metrics(Path("metrics.csv"))] == [1, 2]


def test_policies_without_a_checkpoint_are_not_overwritten(copy):
    shutil.rmtree(copy / "checkpoints")
    before = probes.contents(copy)
    with pytest.raises(UsageError, match="no checkpoint"):
        probes.train(copy)
    assert probes.contents(copy) == before


@pytest.mark.parametrize("pattern", ["**/d/*", "_METADATA", "manifest.ocdbt"])
def test_a_truncated_checkpoint_says_so_and_names_the_way_back(copy, pattern, capfd):
    for path in (copy / "checkpoints/640").glob(pattern):
        os.truncate(path, path.stat().st_size // 2)
    before = probes.contents(copy)
    with pytest.raises(UsageError, match=r"640 is truncated.*Delete it to resume from step 64\."):
        probes.train(copy, steps=704)
    assert "Traceback" not in capfd.readouterr().err
    assert probes.contents(copy) == before


@pytest.mark.parametrize("name", ["policies/best.npz", "policies/spec.json", "run.json"])
@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_truncated_file_says_so(copy, name, kept):
    os.truncate(copy / name, int(kept * (copy / name).stat().st_size))
    with pytest.raises(UsageError, match=f"{name} is .*damaged"):
        mcpjax.load(copy)


@pytest.mark.parametrize("name", ["run.json", "policies/spec.json"])
def test_a_newer_format_says_so(copy, name):
    (copy / name).write_text(json.dumps(json.loads((copy / name).read_text()) | {"format": 99}))
    with pytest.raises(UsageError, match="format 99, from a newer mcpjax"):
        mcpjax.load(copy)


def test_a_pickle_is_never_opened(copy):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, ("unpickled",)

    np.savez(copy / "policies/best.npz", step=np.array([MakesAFolder()]))
    with pytest.raises(UsageError, match="other than plain arrays"):
        mcpjax.load(copy)
    assert not Path("unpickled").exists()


def test_what_is_not_a_run_says_so():
    with pytest.raises(UsageError, match="nowhere is not a folder"):
        mcpjax.load("nowhere")
    with pytest.raises(UsageError, match=r"has no run\.json"):
        mcpjax.load(".")
    with pytest.raises(UsageError, match="Did you mean 'pretrained:ant-mcp'"):
        mcpjax.load("pretrained:antmcp")


@pytest.mark.parametrize(
    "entry", [{"parts": [1]}, {"task": []}, {"task": {"code": 1}}, {"weights": 3}, {"seeds": None}]
)
def test_a_malformed_manifest_names_its_entry(copy, entry):
    (copy / "run.json").write_text(json.dumps(json.loads((copy / "run.json").read_text()) | entry))
    with pytest.raises(UsageError, match=f"run.json is damaged: its entry '{next(iter(entry))}'"):
        probes.train(copy, steps=704)


def test_a_hand_edit_of_the_config_is_refused_unless_a_flag_could_make_it(copy):
    text = (copy / "config.toml").read_text()
    (copy / "config.toml").write_text(text.replace('"tanh"', '"relu"'))
    for use in (mcpjax.evaluate, lambda run: mcpjax.train(run / "config.toml", run, steps=704)):
        with pytest.raises(
            UsageError, match="activation: trained with tanh, and the file has relu"
        ):
            use(copy)
    (copy / "config.toml").write_text(text.replace("every = 128", "every = 64"))
    assert mcpjax.Run(copy).config.eval.every == 64


def test_seeds_of_other_code_are_not_pooled(finished):
    for seed, reward in enumerate("aab"):
        probes.as_seed(finished, f"runs/seed-{seed}", seed)
        manifest = json.loads((path := Path(f"runs/seed-{seed}/run.json")).read_text())
        manifest["task"]["code"] = {"reward": reward}
        path.write_text(json.dumps(manifest))
    assert [len(each.runs) for each in experiments(["runs"])] == [2, 1]


def test_an_argument_means_what_it_says(copy):
    with pytest.raises(UsageError, match="has no policy 'latest'"):
        mcpjax.load("pretrained:ant-mcp", "latest")
    probes.train(copy, restart="false", keep_weights="no")
    assert not (copy / "earlier").exists()
