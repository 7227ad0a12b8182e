"""Sizes and files past their limits, and text that no parser expected."""

import contextlib
import dataclasses
from pathlib import Path
from typing import get_args

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mcpjax import UsageError
from mcpjax.cli.flags import Parser, add_config_flags, given_settings
from mcpjax.cli.main import main
from mcpjax.config.catalogue import shipped_tasks, task_class
from mcpjax.config.files import read_settings
from mcpjax.config.schema import Config
from mcpjax.config.settings import field_types
from mcpjax.config.values import Count, Natural, Positive, read_value
from mcpjax.methods import scheme_of
from mcpjax.methods.skills.features import Features
from mcpjax.runs import memory
from mcpjax.runs.request import Request
from tests import probes

FUZZ = settings(max_examples=100, derandomize=True, deadline=None, database=None)
PIECES = [*"0123456789eE+-._,kMG[]():= \n\0", "9" * 400, "e999999", "nan", "inf", "\u0663", "\xb2"]
TEXT = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)


def sizes():
    sections = {f"{k}.": v for k, v in field_types(Config).items() if dataclasses.is_dataclass(v)}
    found = [(prefix, kind, "ant") for prefix, kind in (sections | {"": Config}).items()]
    found += [("task.", task_class(name), name) for name in shipped_tasks()]
    for prefix, kind, task in found:
        for name, annotation in field_types(kind).items():
            inner = next(iter(get_args(annotation)), annotation)
            if int in (inner, *get_args(inner)):
                yield prefix + name, task


def test_every_whole_number_has_a_limit():
    for key, task in sizes():
        with pytest.raises(UsageError, match=f"^{key} must be .*at most"):
            Request.read("mlp", {"task.name": task, key: "1e30"}).new_config(lambda: False)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("train ant-mcp --seeds 1G", "seeds must be at most 1,024"),
        ("eval pretrained:ant-mcp --episodes 1G", "episodes must be at most 100,000"),
        ("eval pretrained:ant-mcp --task.episode-steps 10G", "episode_steps must be at most"),
        ("check ant --task.substeps 1G", "task.substeps must be at most"),
        ("train ant-mcp --policy.hidden" + " 8" * 65, "at most 64 entries"),
        ("train ant-mcp --policy.hidden 1,024", "the comma in 1,024"),
    ],
)
def test_commands(words, message, capsys):
    assert main(words.split()) == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a = " + b"[" * 5000, "nested too deeply"),
        (b"a." * 3000 + b"a = 1", "nested too deeply"),
        (b"a." * 100_000 + b"a = 1", "nested too deeply"),
        (b"steps = " + b"1" * 5000, "too many digits"),
        (b"\n" * 200_000 + b"x", "not valid TOML"),
        (b"#" * 256_001, "too large for a config file"),
        ("steps = 1".encode("utf-32"), "Save it as UTF-8"),
        ("steps = 1".encode("utf-16-le"), "Save it as UTF-8"),
        (b'Recipe = "mlp"', "Did you mean 'recipe'"),
    ],
    ids=range(9),
)
def test_files(content, message, capsys):
    Path("a.toml").write_bytes(content)
    assert main(["train", "a.toml"]) == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("given", "remedy"),
    [
        ({"policy.hidden": (16384, 16384)}, "Lower policy.hidden"),
        ({"policy.value_hidden": (16384, 16384)}, "Lower policy.value_hidden"),
        ({"ppo.epochs": 10_000, "ppo.envs": 32768, "steps": "1M"}, "Lower ppo.epochs to"),
    ],
)
def test_the_setting_that_needs_the_memory_is_named(given, remedy, monkeypatch):
    monkeypatch.setattr(memory, "_memory", lambda: 4e9)
    with pytest.raises(UsageError, match=remedy):
        probes.train("run", **given)


@FUZZ
@given(TEXT, st.sampled_from([Count, Natural, Positive, float, bool, tuple[Count, ...]]))
def test_a_value_is_read_as_its_type_or_refused(text, kind):
    with contextlib.suppress(UsageError):
        value = read_value("key", text, kind)
        assert read_value("key", value, kind) == value


def test_flags_are_read_or_refused():
    add_config_flags(parser := Parser())
    flags = ["--steps", "--policy.hidden", "--task.headings", "--log.progress", "--name", "--", "-"]

    @FUZZ
    @given(st.lists(st.sampled_from(flags) | TEXT | TEXT.map("--seed={}".format), max_size=5))
    def check(words):
        with contextlib.suppress(UsageError):
            config = Request.read("ant-mlp", given_settings(parser.read(words))).new_config(bool)
            assert config.steps >= scheme_of(config).steps_per_update

    check()


@pytest.fixture(scope="module")
def field():
    return probes.environment("field")


@FUZZ
@given(st.lists(st.sampled_from(["xy", "position", "goal", "9" * 5000]) | TEXT, max_size=5))
def test_features_are_found_or_refused(field, pieces):
    with contextlib.suppress(UsageError):
        assert 0 < Features(field, ["".join(pieces)]).size <= field.spaces.obs_size + 2


def test_a_features_index_with_too_many_digits(field):
    with pytest.raises(UsageError, match="feature"):
        Features(field, [f"{field.spaces.groups[0].name}[{'9' * 5000}]"])


@FUZZ
@given(st.lists(st.sampled_from(["steps", "[ppo]", '"', "{", "}", "\r", "#"]) | TEXT, max_size=8))
def test_a_file_is_read_or_refused(tmp_path_factory, pieces):
    (path := tmp_path_factory.getbasetemp() / "fuzzed.toml").write_text("".join(pieces))
    with contextlib.suppress(UsageError):
        assert all(isinstance(key, str) for key in read_settings(path))
