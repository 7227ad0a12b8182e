"""Delays, against MuJoCo C stepped by hand."""

import mujoco
import numpy as np
import pytest

from mcpjax.errors import UsageError
from tests.carts import XML, Cart, cart, made
from tests.task.stepping import played

ACTIONS = np.random.default_rng(0).uniform(-1, 1, 8)
pytestmark = pytest.mark.usefixtures("own_catalogue")


def delayed(ranges, **members):
    def observe(self, state):
        return Cart.observe(self, state) | {"last": state.action, "privileged": state.qvel}

    own = {"start": lambda self, state, key: state.replace(extras={"way": 1.0, "steps": 0})}
    return cart(delay_ranges=lambda self: ranges, observe=observe, **own, **members)


def speeds_by_hand(delay):
    """Return the cart's speed before every physics step, if each action is so many steps late."""
    model = mujoco.MjModel.from_xml_string(XML)
    data, speeds = mujoco.MjData(model), [0.0]
    for step in range(5 * len(ACTIONS)):
        if step >= delay % 5:
            data.ctrl = 10 + 20 * (ACTIONS[(step - delay) // 5] if step >= delay else 0)
        mujoco.mj_step(model, data)
        speeds.append(data.qvel[0])
    return np.array(speeds)


@pytest.mark.parametrize(("engine", "action", "seen"), [("native", 2, 7), ("vector", 7, 3)])
def test_they_are_whole_physics_steps(engine, action, seen):
    ranges = {"action": (0.02 * action,) * 2, "observation": (0.02 * seen,) * 2}
    obs = played(made(delayed(ranges), engine), ACTIONS)[1].outcome.obs
    speeds, now = speeds_by_hand(action), 5 * np.arange(1, len(ACTIONS) + 1)
    np.testing.assert_allclose(obs["privileged"][:, 0], speeds[now], atol=1e-5)
    np.testing.assert_allclose(obs["speed"][:, 0], speeds[(now - seen).clip(0)], atol=1e-5)
    np.testing.assert_allclose(obs["last"][:, 0], ACTIONS, atol=1e-6)


def test_each_episode_draws_its_own():
    obs = played(made(delayed({"action": (0, 0.05)})), ACTIONS, envs=32)[1].outcome.obs
    expected = np.array([speeds_by_hand(delay)[-1] for delay in range(3)])
    matches = np.isclose(obs["speed"][-1], expected[None], atol=1e-5)
    assert matches.any(axis=0).all() and matches.any(axis=1).all()


@pytest.mark.parametrize(
    ("ranges", "message"),
    [
        ({"actions": (0, 0.02)}, "actions"),
        ({"action": (0.04, 0.02)}, "a shortest and a longest"),
        ({"observation": (0, 0.01)}, "no multiple of the physics step of 0.02"),
    ],
)
def test_a_delay_that_cannot_act_is_refused(ranges, message):
    with pytest.raises(UsageError, match=message):
        made(delayed(ranges))
