"""Runs as each release stored them. A fixture is never made again: a new format adds one."""

import json
import re
import shutil
from pathlib import Path

import jax
import numpy as np
import pytest

import mcpjax
from mcpjax import UsageError
from mcpjax.agents.normalization import RunningStats
from mcpjax.runs import build, checkpoints
from mcpjax.runs.edits import task_changes
from mcpjax.runs.folder import RunFolder, pretrained_names
from mcpjax.runs.plan import ignored_settings, make_plan
from mcpjax.runs.request import Request
from mcpjax.runs.upgrade import FORMAT
from tests import golden
from tests.carts import cart
from tests.golden import FIXTURES

pytestmark = pytest.mark.usefixtures("own_catalogue")
RUNS = sorted(path.name for path in FIXTURES.glob("format-*"))
RETIRED = sorted(path.name for path in FIXTURES.glob("retired-*"))
"""Pretrained policies that better ones have replaced. Users' runs hold copies of them."""
RECORDED = golden.recorded()
QUICK = ("format-1-lagrangian", "format-2-curriculum")
UNDER_WAY = re.compile(r"^state\.(envs\.|episodes\.|whims)|running_return$")
"""The arrays that belong to the episodes under way, which start anew after an upgrade."""
OWNER_IN_FORMAT_1 = re.compile(r"^state\.\w+\.((weights|frozen|\w*moments|adam)\.)?")


def in_tiers(names, quick):
    return [x if x in quick else pytest.param(x, marks=pytest.mark.slow) for x in names]


def format_of(name):
    return json.loads((golden.opened(name).path / "run.json").read_text())["format"]


def use_constant_inputs(monkeypatch):
    """Before format 3, a policy did not ignore the inputs that were constant in training."""
    monkeypatch.setattr(RunningStats, "varies", property(lambda stats: stats.var >= 0))


def as_if_its_file_were_kept(name, monkeypatch):
    """On another JAX than the run's, a task's file decides. The test tasks' file has moved on."""
    stored = RunFolder.open(FIXTURES / name).fingerprint()
    if "source" in stored and stored["jax"] != jax.__version__:
        source = stored["source"].ljust(24, "0")
        monkeypatch.setattr("mcpjax.task.fingerprint.of_sources", lambda classes: source)


def resumed(name, monkeypatch, updates=1):
    """Resume a copy. Return the run, the stored arrays, and those that training went on from."""
    folder, loaded = RunFolder.open(shutil.copytree(FIXTURES / name, "run")), {}
    step = folder.checkpoint_steps()[-1]
    stored = checkpoints._restore(folder, step)
    if name.startswith("own-task"):
        as_if_its_file_were_kept(name, monkeypatch)

    def load(*arguments):
        loaded.update(checkpoints._named(checkpoint := checkpoints.load_checkpoint(*arguments)))
        return checkpoint

    monkeypatch.setattr(build, "load_checkpoint", load)
    steps = step + updates * golden.opened(name).metrics[0]["step"]
    settings = {"steps": steps, "engine": "native", "devices": 1, "eval.every": 0}
    return mcpjax.train("run/config.toml", "run", **settings), stored, loaded


def with_replay_split(stored, loaded):
    """Return the stored arrays, with the parts of each replayed step under names of their own.

    In skill discovery, format 1 put the features after the observation. Formats 1 and 2 put the
    last action after the features.
    """
    stored = {k.replace(".totals.cost", ".cost"): x for k, x in stored.items()}
    widths = {k.rpartition(".")[2]: x.shape[-1] for k, x in loaded.items() if ".experience." in k}
    if "action_change" not in widths:
        return stored
    prefix, last = next(k for k in stored if k.endswith("next_obs")).removesuffix("next_obs"), []
    for when in (prefix, f"{prefix}next_"):
        parts = [stored[when + x] for x in ("obs", "features") if when + x in stored]
        ends = np.cumsum([widths["obs"], widths["features"]])
        obs, features, action = np.split(np.concatenate(parts, axis=-1), ends, axis=-1)
        stored |= {f"{when}obs": obs, f"{when}features": features}
        last.append(action)
    return stored | {f"{prefix}action_change": last[1] - last[0]}


def is_moved(old, new):
    """Return whether `new` can be the present name of an array of format 1."""
    same_layer = ("instinct" in old) == ("instinct" in new)
    same_part = all((x in old) == (x in new) for x in (".mu.", ".nu.", ".targets."))
    return same_layer and same_part and new.endswith(OWNER_IN_FORMAT_1.sub(".", old))


def test_the_present_format_has_a_fixture():
    assert any(name.startswith(f"format-{FORMAT}-") for name in RUNS)


@pytest.mark.parametrize("name", in_tiers(RUNS + RETIRED + pretrained_names(), quick=RUNS))
def test_it_opens_and_acts_as_it_did(name, monkeypatch):
    # The recorded observations are random, even in inputs that were constant in training. Those
    # inputs saturated the networks then, and the next test covers what they do now.
    if format_of(name) < 3:
        use_constant_inputs(monkeypatch)
    ((key, found),) = golden.behaviour(name).items()
    np.testing.assert_allclose(found.ravel(), RECORDED[key], atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["pretrained:stack-2-bricks", "pretrained:point-buttons"])
def test_ignoring_constant_inputs_changes_no_action_on_the_task(name, monkeypatch):
    (episode,) = mcpjax.rollout(name, steps=50)
    use_constant_inputs(monkeypatch)
    before, _ = mcpjax.load(name).predict(episode.obs, deterministic=True)
    # Rounding errors in such an input used to be divided by a standard deviation of 1e-4.
    np.testing.assert_allclose(episode.action, before, atol=3e-3)


@pytest.mark.parametrize("name", in_tiers([*RUNS, "own-task-1", "own-task-2"], QUICK))
def test_it_resumes_from_every_stored_array_and_keeps_its_rows(name, monkeypatch):
    cart()
    run, stored, loaded = resumed(name, monkeypatch)
    rows, version = golden.opened(name).metrics, int(stored.pop("format", 1))
    assert run.metrics[:-1] == rows
    assert run.metrics[-1]["step"] == rows[-1]["step"] + rows[0]["step"]
    assert run.metrics[-1].get("cumulative_cost", 0) >= rows[-1].get("cumulative_cost", 0)
    assert run.policy("latest") and RunFolder(run.path).manifest()["format"] == FORMAT

    is_evolution = "state.search.generation_counter" in stored
    if not is_evolution:
        with np.load(FIXTURES / name / "policies/latest.npz") as policy:
            for key in set(policy) - {"step", "score"}:
                assert np.array_equal(loaded[f"state.params.{key.replace('/', '.')}"], policy[key])
    if version < 3:
        kept = with_replay_split(stored, loaded).items()
        stored = {key: x for key, x in kept if not UNDER_WAY.search(key)}
    for key, array in stored.items():
        names = [key] if key in loaded or version > 1 else [x for x in loaded if is_moved(key, x)]
        equal = [x for x in names if np.array_equal(loaded[x], array)]
        assert equal, key
        del loaded[equal[0]]
    if version < 3:
        # Format 1 had no estimate for the Lagrangian, and its skills replayed no task reward.
        new = r"\.progress$|^state\.shared\." + (r"|estimate|reward|diverged" * (version == 1))
        unfilled = [x for x, array in loaded.items() if np.size(array) and not UNDER_WAY.search(x)]
        assert [x for x in unfilled if not re.search(new, x)] == []
    if name == "format-2-curriculum":
        assert_curriculum_goes_on(run.metrics)


def assert_curriculum_goes_on(rows):
    """Episodes of three steps had reached level 6. A level that was lost would be 1 again."""
    assert rows[-2]["level"] < 6 < rows[-1]["level"]
    assert rows[-1]["progress"] >= rows[-2]["progress"] > 0


@pytest.mark.parametrize("name", RUNS + RETIRED + pretrained_names())
def test_its_config_or_a_copy_plans_a_new_run_with_the_same_settings(name):
    old = golden.opened(name)
    copy = shutil.copy(old.path / "config.toml", "mine.toml")
    if (old.path / "parts").exists():
        Path("parts").symlink_to(old.path / "parts")
    for path in (old.path / "config.toml", copy):
        request = Request.read(path, {})
        config = request.new_config(lambda: False)
        sections = ("task", "policy", "ppo", "discovery", "sac", "safety", "evolution", "learner")
        assert [getattr(config, x) for x in sections] == [getattr(old.config, x) for x in sections]
        # A pretrained policy is shipped without the runs that it started from.
        if name in RUNS:
            assert list(ignored_settings(make_plan(request, RunFolder(Path("out"))))) == []


def test_old_keys_are_read_under_their_present_names():
    assert golden.opened("pretrained:point-instinct").config.safety.random_action_fraction == 0.5
    assert golden.opened("pretrained:place-cradle").config.task.curriculum_start_fraction == 0.2
    skills = golden.opened("format-1-sac").config
    assert (skills.learner, skills.discovery.fall_penalty) == ("sac", 0)
    assert golden.opened("format-1-instinct").config.trains == ("policy", "instinct")
    assert not golden.opened("format-1-es").config.evolution.fixed_std


@pytest.mark.slow
@pytest.mark.parametrize("name", ["retired-go1-joystick", "pretrained:place-cradle"])
def test_a_shipped_task_does_not_seem_edited(name):
    assert task_changes(RunFolder(golden.opened(name).path))[0] == []


def test_a_users_task_with_a_name_that_is_now_shipped_opens_once_it_is_renamed(monkeypatch):
    def rename(old, new, *files):
        for path in (Path("run", file) for file in files):
            path.write_text(path.read_text().replace(f'"{old}"', f'"{new}"'))

    shutil.copytree(FIXTURES / "own-task-2", "run")
    as_if_its_file_were_kept("own-task-2", monkeypatch)
    rename(cart(), "hopper", "config.toml", "run.json")
    with pytest.raises(UsageError, match=r'config\.toml: .* such as name="my-hopper"'):
        mcpjax.evaluate("run")
    rename("hopper", "cart", "config.toml")
    assert task_changes(RunFolder.open("run"))[0] == []
