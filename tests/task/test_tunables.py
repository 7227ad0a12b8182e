"""A task's floats are arguments of compiled programs, unless its code needs their values."""

import math

import jax
import numpy as np
import pytest

from tests import probes
from tests.task.stepping import played

pytestmark = pytest.mark.usefixtures("own_catalogue")


class Paid(probes.Constant):
    wage: float = 2.0
    tip: float = 3.0

    def reward(self, before, action, after):
        return self.wage + self.tip


def with_reward(reward, **members):
    return type("Mine", (Paid,), {"reward": lambda self, *_: reward(self), **members})


def first_reward(env):
    return float(played(env, [0.0])[1].outcome.reward[0])


def test_other_values_are_the_same_program_with_other_arguments():
    one, other = probes.environment(Paid), probes.environment(Paid, tip=5)
    assert one.program_key == other.program_key
    assert one.digests() != other.digests()
    assert first_reward(one) == 5
    assert first_reward(one.given(arrays=other.context.arrays)) == 7


def through_a_variable(self):
    tip = self.tip
    return self.wage + (1 if tip > 4 else 0)


def kept(self):
    return self.wage + self.memo.setdefault("tip", 2 * self.tip)


@pytest.mark.parametrize(
    ("reward", "arguments", "expected"),
    [
        (lambda self: self.wage + _by_branch(self), {"wage"}, 3),
        (lambda self: np.float32(math.floor(self.tip)), {"wage"}, 5),
        (through_a_variable, set(), 3),
        (lambda self: self.wage + self.double, {"wage", "tip"}, 12),
        (kept, {"wage", "tip"}, 12),
    ],
)
def test_a_value_that_python_needs_stays_a_constant(reward, arguments, expected):
    def initialise(self):
        self.double, self.memo = 2 * self.tip, {}

    task = with_reward(reward, __init__=initialise)
    one, other = probes.environment(task), probes.environment(task, tip=5)
    assert other.context.arrays["settings"].keys() == arguments
    assert one.program_key != other.program_key
    assert first_reward(other) == expected


def _by_branch(task):
    return 1 if task.tip > 4 else 0


def test_a_callback_sees_plain_floats_and_its_task_shares_no_program():
    def reward(self):
        return jax.pure_callback(lambda: np.float32(self.tip), jax.ShapeDtypeStruct((), np.float32))

    env = probes.environment(with_reward(reward))
    assert first_reward(env) == 3
    assert env.program_key is None
