"""Action spaces of a task's own, and tasks without physics."""

import jax.numpy as jnp
import mujoco
import numpy as np
import pytest

import mcpjax
from mcpjax import UsageError
from mcpjax.task.fingerprint import fingerprint
from tests import probes
from tests.carts import XML, cart, made
from tests.task.stepping import played

pytestmark = pytest.mark.usefixtures("own_catalogue")
TWO_MOTORS = XML.replace("</actuator>", '<motor name="brake" joint="x" gear="3"/></actuator>')


def test_fewer_actions_than_actuators_move_the_model_as_in_mujoco():
    actuate = {"actuate": lambda _, state, action: jnp.array([action[0], -2])}
    env = made(cart(mjcf=TWO_MOTORS, action_size=1, action_low=0, action_high=20, **actuate))
    assert (env.spaces.action_low, env.spaces.action_high, env.ctrl_range) == ((0,), (20,), None)
    _, taken = played(env, [15.0])
    model = mujoco.MjModel.from_xml_string(TWO_MOTORS)
    data = mujoco.MjData(model)
    data.ctrl = 15, -2
    mujoco.mj_step(model, data, 5)
    np.testing.assert_allclose(taken.outcome.obs["speed"][0], data.qvel, rtol=1e-5)


def test_own_bounds_span_the_control_range_and_are_part_of_the_fingerprint():
    env = made(cart(action_low=[2], action_high=[4]))
    assert played(env, [2, 2.5, 4])[0].state.ctrl[:, 0].tolist() == [-10, 0, 30]
    assert env.digests().keys() - made(cart()).digests().keys() == {"action_low and action_high"}


class Paddle(mcpjax.Task):
    """The action places a mocap body, which pushes a ball. The model has no actuator."""

    mjcf = """<mujoco><option gravity="0 0 0"/><worldbody>
      <body mocap="true"><geom size=".1"/></body>
      <body pos=".25 0 0"><joint type="slide" axis="1 0 0" damping="50"/><geom size=".1"/></body>
    </worldbody></mujoco>"""
    action_low, action_high = (-1, -0.5), (1, 0.5)

    def start(self, state, key):
        return state

    def actuate(self, state, action):
        return state.replace(mocap_pos=state.mocap_pos.at[0, :2].set(action))

    def observe(self, state):
        return {"ball": state.qpos}

    def reward(self, before, action, after):
        return after.qpos[0]


@pytest.mark.parametrize("engine", ["native", pytest.param("vector", marks=pytest.mark.slow)])
def test_an_action_moves_a_mocap_body_as_in_mujoco(engine):
    env = mcpjax.Env(Paddle, engine=engine)
    assert (env.action_low.tolist(), env.action_high.tolist()) == ([-1, -0.5], [1, 0.5])
    model = mujoco.MjModel.from_xml_string(Paddle.mjcf)
    data, state = mujoco.MjData(model), env.reset(np.zeros(2, np.uint32))
    for x in np.linspace(0, 0.2, 10):
        data.mocap_pos[0] = x, 0.01, 0
        mujoco.mj_step(model, data, 5)
        state = env.step(state, np.array([x, 0.01]))
    assert data.qpos[0] > 0.05
    np.testing.assert_allclose(state.obs, data.qpos, rtol=1e-4)


def test_a_model_without_actuators_has_a_fingerprint():
    assert fingerprint(probes.environment(Paddle))["actuators"] == []


class Walk(mcpjax.Task):
    """The action is a stride along a line."""

    action_size, action_low, action_high = 1, 0, 2

    def start(self, state, key):
        return state.replace(extras={"x": 0.0})

    def simulate(self, state, action):
        return state.replace(extras={"x": state.extras["x"] + action[0]})

    def observe(self, state):
        return {"x": state.extras["x"]}

    def reward(self, before, action, after):
        return after.extras["x"]


def test_a_task_without_physics_needs_no_model_and_clips_its_actions():
    env = mcpjax.Env(Walk)
    state = env.step(env.step(env.reset(np.zeros(2, np.uint32)), np.array([0.5])), np.array([7.0]))
    assert state.obs == state.reward == 2.5
    with pytest.raises(UsageError, match="substeps"):
        mcpjax.Env(Walk, substeps=2)


def test_a_nan_from_simulate_is_blamed_on_it():
    def simulate(self, state, action):
        return state.replace(extras={"x": jnp.log(action[0] - 1)})

    _, taken = played(probes.environment(type("Mine", (Walk,), {"simulate": simulate})), [2, 0])
    assert taken.outcome.faults["Mine.simulate"].tolist() == [False, True]


@pytest.mark.parametrize(
    ("base", "members", "message"),
    [
        (Paddle, {"actuate": mcpjax.Task.actuate}, "2 entries, but its model has 0 controls"),
        (Paddle, {"action_size": 3}, "Mine.action_size .* one for each entry of the action"),
        (Paddle, {"action_size": 2.0}, "Mine.action_size must be a whole number"),
        (Paddle, {"action_high": (1, -0.5)}, "Mine.action_low must be below action_high"),
        (Paddle, {"action_high": np.inf}, "both must be finite"),
        (
            Paddle,
            {"action_low": -1, "action_high": 1},
            "Mine.action_size must be set to the size of the action",
        ),
        (Paddle, {"actuate": lambda _, s, a: a}, r"Mine.actuate returns ctrl with shape \(2,\)"),
        (
            Paddle,
            {"actuate": lambda _, s, a: s.replace(mocap_pos=a)},
            r"mocap_pos with shape \(2,\)",
        ),
        (Walk, {"action_size": None}, "Mine.action_size must be set to the size of the action"),
        (Walk, {"simulate": lambda _, s, a: a}, "Mine.simulate must return a State"),
        (Walk, {"simulate": lambda _, s, a: s.replace(extras={"x": a})}, "keep its type and shape"),
        (Walk, {"actuate": lambda _, s, a: a}, "Mine.actuate has no effect, since simulate"),
        (Walk, {"substeps": 10}, "Mine.substeps has no effect, since simulate"),
        (Walk, {"mjcf": XML, "observe": lambda _, s: s.sensors}, "Mine reads where, which only"),
        (Walk, {"mjcf": XML, "observe": lambda _, s: {"v": s.cvel}}, "Mine reads cvel, which only"),
    ],
)
def test_a_misuse_is_named(base, members, message):
    with pytest.raises(UsageError, match=message):
        probes.environment(type("Mine", (base,), members))
