import codecs
from pathlib import Path

import pytest

from mcpjax import UsageError
from mcpjax.runs.request import Request
from tests.carts import cart

CLEAN = 'recipe = "ant-mcp"\nsteps = "2M"\n\n[ppo]\nlearning_rate = 3e-4\n'


def resolve(source, accelerator=False, **settings):
    return Request.read(source, settings).new_config(lambda: accelerator)


def from_file(content, name="mine.toml", **settings):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return resolve(name, **settings)


@pytest.mark.parametrize("recipe", ["ant-mcp", "ant-mlp"])
def test_the_preset_goes_by_the_device(recipe):
    assert resolve(recipe).preset == "cpu"
    assert resolve(recipe, accelerator=True).ppo.envs >= 2048
    assert resolve(recipe, preset="accelerator") == resolve(recipe, accelerator=True)
    assert resolve(recipe, accelerator=True, engine="native").preset == "cpu"


def test_flags_win_over_a_file_and_a_file_over_its_recipe():
    config = from_file(CLEAN, steps=50_000)
    assert (config.steps, config.ppo.learning_rate) == (50_000, 3e-4)
    assert config.policy == resolve("ant-mcp").policy
    assert config.name == "mine"


@pytest.mark.parametrize(
    "saved",
    [
        codecs.BOM_UTF8 + CLEAN.encode(),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("learning_rate", "learning-rate"),
        CLEAN.replace("[ppo]\n", "ppo."),
        CLEAN.encode("utf-16"),
    ],
)
def test_files_as_editors_save_them(saved):
    assert from_file(saved) == from_file(CLEAN)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.yaml", "steps: 5", "looks like YAML"),
        ("a.toml", "ppo:\n  envs: 5\n", "looks like YAML"),
        ("a.toml", "steps = 5M\n", 'Write 5M as "5M"'),
        ("a.toml", "recipe = \u201cant-mcp\u201d\n", "curly quotes"),
        ("a.toml", "```toml\nsteps = 5\n```", "That line is: ```toml"),
        ("a.toml", 'recipe = "ant-mpc"', "Did you mean 'ant-m"),
        ("a.toml", "learning_rate = 0.1", "Did you mean 'ppo.learning_rate'"),
        ("a.toml", "[ppo]\nlearning_rate = 1\nlearning-rate = 2", "given twice"),
        ("a.toml", b"# \xe9\n", "not UTF-8"),
    ],
)
def test_a_bad_file_names_the_cause(name, content, message):
    with pytest.raises(UsageError, match=message):
        from_file(content, name)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (
            {"ppo": {"envs": 100, "rollout_steps": 10, "minibatches": 32}},
            r"ppo.minibatches \(32\) must divide ppo.envs x ppo.rollout_steps.*20, 25, 40",
        ),
        ({"ppo": {"envs": 0}}, "ppo.envs must be at least 1"),
        ({"steps": 10, "ppo": {"envs": 8, "rollout_steps": 8}}, "Raise steps to at least 64"),
        ({"ppo": {"learning_rte": 1}}, "Did you mean 'ppo.learning_rate'"),
        ({"task": {"name": "antt"}}, "Did you mean 'ant'"),
        ({"task": {"heading_range": [90, 0]}}, "a lower and an upper angle"),
        ({"task": {"observe_heading": False}}, "Give one heading"),
        ({"policy": {"hidden": []}}, "at least one layer"),
    ],
)
def test_bad_settings_name_what_would_work(settings, message):
    with pytest.raises(UsageError, match=message):
        resolve("ant-mcp", **settings)


def test_a_misspelt_recipe_or_a_missing_file():
    with pytest.raises(UsageError, match="Did you mean 'ant-mcp'"):
        resolve("antmcp")
    with pytest.raises(UsageError, match=r"Cannot read missing\.toml"):
        resolve("missing.toml")


def test_a_heading_range_replaces_the_list():
    task = resolve("ant-mcp", task={"heading_range": [0, 270]}).task
    assert (task.headings, task.heading_range) == ((), (0, 270))


def test_an_empty_file_is_refused():
    Path("empty.toml").write_text("# nothing\n")
    with pytest.raises(UsageError, match="holds no settings"):
        resolve("empty.toml")


def test_a_new_run_gets_what_its_method_needs_unless_told_otherwise():
    def new(recipe, **settings):
        settings["task.name"] = "navigation"
        return Request.read(recipe, settings).new_config(lambda: False)

    assert new("skills").discovery.fall_penalty == 10
    assert new("skills", discovery={"fall_penalty": 0}).discovery.fall_penalty == 0
    assert new("mlp", evolution={"algorithm": "es"}, steps="1G").evolution.fixed_std
    taught = {"teacher": "run", "imitation": {"steps": "100k"}}
    assert new("mlp", **taught).ppo.learning_rate == 1e-4
    assert new("mlp", **taught, ppo={"learning_rate": 0.01}).ppo.learning_rate == 0.01


def test_a_run_of_a_users_task_is_named_after_that_task(own_catalogue):
    assert Request.read("go1-joystick", {"task.name": cart()}).name == "cart-go1-joystick"
    assert Request.read("ant-transfer", {"task.name": "ant-waypoints"}).name == "ant-transfer"


def test_a_budget_below_one_update_is_refused_and_no_other_batch_is_tried():
    with pytest.raises(UsageError, match="Raise steps to at least"):
        resolve("ant-mcp", steps=4096)


def test_a_flag_replaces_the_alternative_that_a_file_has():
    task = from_file(CLEAN + "[task]\nheading_range = [0, 90]\n", task={"headings": [45]}).task
    assert (task.headings, task.heading_range) == ((45,), ())
