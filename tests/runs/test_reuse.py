"""Runs that differ only in the learner's or the task's floats share their compiled programs."""

import dataclasses

import jax
import pytest

from mcpjax import digests
from mcpjax.runs import build
from mcpjax.runs.reuse import forget_programs
from tests import probes
from tests.carts import cart

KEY = jax.random.PRNGKey(0)
STEERED = {"ppo.target_std": 0.2, "ppo.final_entropy_fraction": 0.5}
METHODS = {
    "steered": STEERED | {"ppo.schedule": "exponential"},
    "adaptive": {"ppo.schedule": "adaptive", "normalize.warmup_steps": 64},
    "sac": probes.on_field(learner="sac"),
    "metra": probes.on_field("metra"),
    "lagrangian": probes.at_crossing(safety={"method": "lagrangian"}),
    "instinct": probes.at_crossing(safety={"method": "instinct"}, trains=["policy", "instinct"]),
}


@pytest.mark.parametrize(
    "method", [pytest.param(x, marks=() if x == "steered" else pytest.mark.slow) for x in METHODS]
)
def test_no_float_of_the_learner_is_a_constant_of_its_programs(method):
    def traced(config):
        trainer = probes.trainer(config)
        init, update, arrays = trainer.init.func, trainer.update.func, trainer.course.arrays()
        return digests.of_function(lambda x: update(init(KEY, {}, x), 3.0, x), arrays)

    config = probes.config(**METHODS[method])
    section = getattr(config, config.learner)
    others = {name: 0.9 * x + 0.01 for name, x in section.tunables.items()}
    changed = {config.learner: dataclasses.replace(section, **others)}
    assert traced(config) == traced(dataclasses.replace(config, **changed))


@pytest.mark.slow
def test_a_second_run_compiles_nothing_and_has_the_bits_that_it_has_alone(
    own_catalogue, monkeypatch
):
    compiled, compile_update = [], build.compile_update
    monkeypatch.setattr(
        build, "compile_update", lambda *x: compiled.append(1) or compile_update(*x)
    )
    second = {"task": {"name": cart(), "pay": -3}, "ppo": {"learning_rate": 0.02, "gamma": 0.5}}
    first = probes.train("first", task="cart", engine="native")
    reusing = probes.train("reusing", engine="native", **second)
    assert len(compiled) == 1
    forget_programs()
    alone = probes.train("alone", engine="native", **second)
    assert probes.arrays(reusing) == probes.arrays(alone) != probes.arrays(first)
    assert reusing.metrics[-1]["eval_return"] == alone.metrics[-1]["eval_return"]

    cart(reward=lambda self, before, action, after: 7)
    assert probes.train("edited", engine="native", **second).metrics[-1]["eval_return"] == 7 * 12
    assert len(compiled) == 3
