"""Skills and a hierarchy, as a user meets them."""

import json
from pathlib import Path

import numpy as np
import pytest

import mcpjax
from mcpjax.cli.main import main
from mcpjax.config.recipes import load_recipe
from mcpjax.runs.request import Request
from tests import probes

AT_REST = np.float32([[0, 0, 1], [0, 0, -1]])


def velocities(run):
    return run.policy().predict(AT_REST[[0] * 4], deterministic=True, skill=np.arange(4))[0]


def scores(capsys, *arguments):
    assert main(["eval", *map(str, arguments), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_metra_skills_fan_out_and_the_best_policy_covers_most(skilled, capsys):
    ways = velocities(skilled)
    assert np.linalg.norm(ways, axis=1).min() > 0.7
    assert (np.ptp(ways, axis=0) > 1).all()
    found = scores(capsys, skilled.path)
    assert found["episodes"] == 4 and found["coverage_cells"] > 24, "two skills reach 24 at most"
    assert np.isfinite(found["state_entropy"]) and "coverage_share" not in found
    logged = [row["eval_coverage_cells"] for row in skilled.metrics if "eval_return" in row]
    assert found["coverage_cells"] == max(logged)


def test_predict_takes_one_skill_or_one_for_each_row(skilled):
    policy = skilled.policy()
    action, state = policy.predict(AT_REST[0], deterministic=True, skill=2)
    assert policy.skills == 4 and state is None
    np.testing.assert_allclose(action, velocities(skilled)[2], atol=1e-6)


@pytest.mark.parametrize(
    ("skill", "message"),
    [
        (None, "Say which"),
        (4, "numbered 0 to 3, so skill 4 is out of range"),
        ([0, -1], "skill -1 is out of range"),
        (1.5, "whole numbers"),
        (True, "whole numbers"),
        ([0, 1, 2], "3 entries for 2 observations"),
    ],
)
def test_a_wrong_skill_is_refused(skilled, skill, message):
    with pytest.raises(mcpjax.UsageError, match=message):
        skilled.policy().predict(AT_REST, skill=skill)


def test_commands_refuse_a_wrong_skill(skilled, finished, capsys):
    for run, message in (
        (skilled, "skill 4 is out of range"),
        (finished, "Only a policy from skill"),
    ):
        assert main(["eval", str(run.path), "--skill", "4"]) == 2
        assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--discovery.features speed", "Unknown feature 'speed'"),
        ("--discovery.features velocity[1]", "velocity has the entries 0 to 0"),
        ("--discovery.features velocity[", "not written as name"),
        ("--discovery.objective masks", r"window (10) is wider than the 2 features"),
        ("--discovery.objective masks --discovery.window 1", "2 windows of 1, too few for 10"),
        ("--discovery.objective masks --discovery.masks named", "one mask for each skill"),
        ("--discovery.named-masks position", "needs --discovery.objective masks"),
        ("--discovery.skills 1", "at least 2"),
        ("--policy.kind mcp --learner sac", "SAC can train only a single MLP policy"),
        ("--learner sac --sac.buffer-size 10", "must hold one update"),
        ("--learner sac --sac.replay-batch 1M", "must not be more than"),
        ("--learner sac --sac.buffer-size 100M --normalize.frames 1024", "GB of memory"),
        ("--skills pretrained:ant-mcp", "output actions of size 8"),
        ("--primitives pretrained:ant-mcp", "not both"),
    ],
)
def test_a_mistake_writes_nothing(flags, message, capsys):
    assert main(["train", "car-skills", *flags.split()]) == 2
    assert message in capsys.readouterr().err
    assert not list(Path().iterdir())


@pytest.mark.slow
def test_parts_of_the_wrong_kind_are_refused(skilled, selecting, finished):
    cases = [
        ({"primitives": selecting, "policy.kind": "mcp"}, "holds a selector"),
        ({"skills": skilled, "skill_steps": 1}, "actions of size 2, but the task expects size 1"),
        ({"init": selecting}, "add --skills"),
        ({"init": finished, "discovery.objective": "mi"}, "trains skills"),
        ({"skills": skilled, "steps": 639}, r"ppo.rollout_steps x skill_steps \(8 x 8 x 10\)"),
    ]
    for settings, message in cases:
        with pytest.raises(mcpjax.UsageError, match=message):
            probes.train("run", **settings)


@pytest.mark.slow
def test_the_selector_learns_and_the_skills_stay_byte_identical(selecting, skilled):
    assert selecting.metrics[-1]["eval_return"] > 10, "of at most 12"
    assert selecting.metrics[0]["step"] == 8 * 8 * 5
    after, before = probes.arrays(selecting), probes.arrays(skilled, "best")
    frozen = {k.removeprefix("frozen/0/"): x for k, x in after.items() if k.startswith("frozen/")}
    assert {"mlp/mean/kernel", "observations/mean"} <= frozen.keys()
    assert frozen.items() <= before.items()


@pytest.mark.slow
def test_a_choice_holds_until_its_steps_are_over_or_an_episode_starts(selecting):
    policy, state, ways = selecting.policy(), None, []
    for step in range(7):
        obs = AT_REST[[min(step, 1)] * 2]
        action, state = policy.predict(obs, state, [step == 0, step in (0, 2)], deterministic=True)
        ways.append(np.sign(action[:, 0]))
    assert np.array(ways).T.tolist() == [[1] * 5 + [-1] * 2, [1] * 2 + [-1] * 5]
    policy.predict(obs)
    with pytest.raises(mcpjax.UsageError, match="Pass the state"):
        policy.predict(obs)


def test_a_hierarchy_trains_its_skills_first_with_the_discovery_flags():
    request = Request.read("ant-hierarchy", {"discovery.objective": "mi", "steps": "1M", "seed": 3})
    key, first = request.earlier_stage(request.new_config(lambda: False))
    config = first.new_config(lambda: False)
    assert (key, config.discovery.objective, config.seed) == ("skills", "mi", 3)
    assert config.steps == load_recipe("ant-skills").settings("cpu")["steps"]
    with pytest.raises(mcpjax.UsageError, match="Give that flag to the recipe that it starts from"):
        mcpjax.train("car-finetune", discovery={"objective": "metra"})


@pytest.mark.slow
def test_the_report_pools_seeds_and_has_a_timeline(skilled, selecting):
    for seed in (0, 1):
        probes.as_seed(skilled, f"skills/seed-{seed}", seed)
    assert main(["report", "skills", str(selecting.path)]) == 0
    panels = {"learning-curves", "coverage", "1-skills-skills", "2-run-skill-timeline"}
    assert {path.stem for path in Path("report").glob("*.png")} >= {*panels, "metrics", "learner"}


@pytest.mark.slow
def test_the_pretrained_car_skills_cover_the_valley_and_are_told_apart(capsys):
    found = scores(capsys, "pretrained:car-skills")
    assert found["episodes"] == 10 and found["length_mean"] == 999
    assert found["coverage_cells"] >= 270 and found["skill_accuracy"] >= 0.6
    assert found["coverage_share"] == found["coverage_cells"] / 400


@pytest.mark.slow
def test_the_pretrained_hierarchy_reaches_waypoints_with_the_pretrained_skills(capsys):
    assert scores(capsys, "pretrained:ant-hierarchy", "--episodes", 8)["waypoints_mean"] > 2
    runs = (mcpjax.Run(f"pretrained:ant-{name}") for name in ("hierarchy", "skills"))
    outer, inner = (probes.arrays(run, "best") for run in runs)
    assert outer["frozen/0/mlp/mean/kernel"] == inner["mlp/mean/kernel"]
