"""What a state derives, pushes and randomised models, beside MuJoCo C."""

import copy

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest

import mcpjax
from mcpjax.errors import UsageError
from mcpjax.physics.choice import ENGINES
from tests.carts import made

pytestmark = pytest.mark.usefixtures("own_catalogue")

TREE = """
<mujoco>
  <default><geom size=".05" contype="0"/></default>
  <worldbody>
    <site name="fixed" pos="1 2 3" euler="10 20 30"/>
    <body name="held" mocap="true"><body name="carried" pos=".1 0 0"><joint/><geom/></body></body>
    <body name="root" pos="0 0 1"><freejoint/><geom/>
      <body name="welded" pos=".1 .2 0" euler="0 40 10"><geom/>
        <body name="limb" pos="0 .3 .1">
          <joint type="slide" axis="1 1 0" ref=".2"/><joint name="j" pos=".1 0 .2" ref="20"/><geom/>
          <body name="hand" pos=".2 0 0" euler="30 0 0">
            <joint type="ball" pos="0 .1 0"/><geom/><site name="tip" pos=".1 .1 0" euler="0 0 70"/>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
  <actuator><motor joint="j" ctrlrange="-1 1"/></actuator>
</mujoco>"""
HOPPER = """
<mujoco>
  <option timestep=".005" iterations="20" ls_iterations="10"/>
  <worldbody>
    <geom name="floor" type="plane" size="0 0 1" priority="1"/>
    <body name="hull" pos="0 0 .395"><freejoint/><geom size=".1" contype="0" conaffinity="0"/>
      <body name="leg" pos="0 0 -.1">
        <joint name="hip" axis="0 1 0" damping=".2" armature=".01"/>
        <geom size=".05" pos=".02 0 -.25"/>
      </body>
    </body>
  </worldbody>
  <actuator><position joint="hip" kp="20" ctrlrange="-1 1"/></actuator>
</mujoco>"""
PUSH = np.array([[0] * 6, [30, 5, 0, 0, 0, 0.5], [0, -8, -4, 0.2, 0, 0]])


class Hopper(mcpjax.Task):
    mjcf = HOPPER

    def randomize_model(self, model, random):
        model.body_mass *= random.uniform(0.5, 2, 3)
        model.body("hull").ipos += random.uniform(-0.05, 0.05, 3)
        model.geom("floor").friction[0] = random.uniform(0.05, 0.5)
        model.dof_armature[6], model.dof_damping[6] = random.uniform(0, [0.05, 1])
        model.dof_frictionloss[6] = random.uniform(0, 1)
        model.actuator_gainprm[0, 0] *= random.uniform(0.5, 2)

    def start(self, state, key):
        return state.replace(xfrc_applied=PUSH)

    def observe(self, state):
        return {"motor": state.actuator_force, "foot": state.body(["hull", "leg"]).contact_force}

    def reward(self, before, action, after):
        return 0


def variant(base=Hopper, engine="native", **members):
    type("Mine", (base,), members, name="mine")
    return made("mine", engine)


def test_poses_and_velocities_are_mujocos():
    task = variant(mcpjax.Task, mjcf=TREE, observe=lambda _, s: {"q": s.qpos}, reward=lambda *_: 0)
    model, random = task.model, np.random.default_rng(0)
    data = mujoco.MjData(model)
    names = ("qpos", "qvel", "mocap_pos", "mocap_quat")
    given = {name: random.normal(size=getattr(data, name).shape) for name in names}
    for name, x in given.items():
        setattr(data, name, x)
    mujoco.mj_forward(model, data)
    frames = {"body": ["world", "carried", "root", "welded", "hand"], "site": ["tip", "fixed"]}

    @jax.jit
    def derive(given):
        state = task.shown(task.reset(jax.random.PRNGKey(0))[0]).replace(**given)
        found = {kind: getattr(state, kind)(names) for kind, names in frames.items()}
        arrays = {kind: (x.pos, x.mat, x.angvel, x.linvel) for kind, x in found.items()}
        return arrays, state.body("hand").quat

    found, quat = jax.device_get(derive(given))
    for kind, names in frames.items():
        for row, name in enumerate(names):
            own, velocity = getattr(data, kind)(name), np.zeros(6)
            type_ = mujoco.mjtObj.mjOBJ_XBODY if kind == "body" else mujoco.mjtObj.mjOBJ_SITE
            mujoco.mj_objectVelocity(model, data, type_, own.id, velocity, 0)
            ours = [x[row].ravel() for x in found[kind]]
            np.testing.assert_allclose(
                np.hstack(ours), np.hstack([own.xpos, own.xmat, velocity]), atol=1e-5
            )
    np.testing.assert_allclose(quat, data.body("hand").xquat, atol=1e-6)


@pytest.mark.parametrize(
    "engine", [x if x == "native" else pytest.param(x, marks=pytest.mark.slow) for x in ENGINES]
)
def test_each_environment_is_pushed_and_moves_as_its_own_model(engine):
    task, keys = variant(engine=engine), jax.random.split(jax.random.PRNGKey(0), 4)
    fields = ("body_mass", "body_ipos", "geom_friction", "actuator_gainprm")
    fields += ("dof_armature", "dof_damping", "dof_frictionloss")

    def play(key):
        state, outcome = task.step(task.reset(key)[0], jnp.array([0.3]), key)
        return (
            state.physics.qvel,
            task.spaces.join(outcome.obs),
            {x: getattr(task.shown(state).model, x) for x in fields},
        )

    qvel, obs, drawn = jax.device_get(jax.jit(jax.vmap(play))(keys))
    assert len(set(drawn["body_mass"][:, 1])) == 4
    for row in range(4):
        model = copy.copy(task.model)
        data, force, total = mujoco.MjData(model), np.zeros(6), np.zeros(3)
        for name in fields:
            setattr(model, name, drawn[name][row])
        mujoco.mj_setConst(model, data)
        data.ctrl, data.xfrc_applied = 0.3, PUSH
        mujoco.mj_step(model, data, 5)
        for index, contact in enumerate(data.contact):
            mujoco.mj_contactForce(model, data, index, force)
            total += force[:3] @ contact.frame.reshape(3, 3)
        assert total[2] > 5
        np.testing.assert_allclose(qvel[row], data.qvel, atol=2e-3)
        expected = [*data.actuator_force, 0, 0, 0, *total]
        np.testing.assert_allclose(obs[row], expected, rtol=5e-3, atol=0.02)


def test_only_what_is_read_is_carried():
    plain = {name: getattr(mcpjax.Task, name) for name in ("start", "randomize_model")}
    task = variant(observe=lambda _, s: {"motor": s.actuator_force}, **plain)
    state = jax.eval_shape(task.reset, jax.random.PRNGKey(0))[0]
    assert list(state.fields) == ["actuator_force"]
    assert state.applied is state.variant is None


def changing(field, place, value):
    return {"randomize_model": lambda _, model, random: getattr(model, field).put(place, value)}


@pytest.mark.parametrize(
    ("members", "message"),
    [
        (changing("geom_size", 3, 0.2), "changes geom_size. It may change only"),
        (changing("dof_damping", 6, -1), "makes dof_damping negative"),
        (changing("geom_friction", 6, 0.3), "changes geom_friction .* 'floor' overrides"),
        ({"randomize_model": lambda _, model, random: {"body_mass": 2}}, "in place"),
        ({"observe": lambda _, s: {"x": s.body("hul").pos}}, "Did you mean 'hull'"),
        ({"observe": lambda _, s: {"x": s.body("leg").xpos}}, "has no 'xpos'. It has: pos"),
        ({"observe": lambda _, s: {"x": s.body("world").contact_force}}, "for the world"),
        ({"observe": lambda _, s: {"x": s.model.mass}}, "has no array 'mass'"),
        ({"start": lambda _, s, key: s.replace(progress=0.5)}, "progress can only be read"),
        ({"start": lambda _, s, key: s.replace(xfrc_applied=PUSH[1])}, r"shape \(3, 6\)"),
    ],
)
def test_a_misuse_is_named(members, message):
    with pytest.raises(UsageError, match=message):
        variant(**members)
