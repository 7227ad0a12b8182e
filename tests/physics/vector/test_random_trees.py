"""Seeded random robots that fall over each other, against MuJoCo C."""

import copy

import jax
import mujoco
import numpy as np
import pytest

from mcpjax.physics import agreement
from mcpjax.physics.vector.engine import VectorEngine
from mcpjax.physics.vector.support import OVERRIDABLE
from tests.physics.vector.oracle import check_xml, shake

pytestmark = pytest.mark.slow

INTEGRATORS = "Euler", "implicitfast", "RK4", "implicit"
SHAPES = "sphere", "capsule", "capsule", "box", "cylinder", "ellipsoid", "mesh"
JOINTS = [], ["hinge"], ["ball"], ["slide", "hinge"], ["hinge", "hinge"], ["hinge", "slide"]
SOFT = 'solref=".06 1"'


class Scene:
    """Two trees of random bodies, with tendons, equalities, actuators and sensors among them."""

    def __init__(self, seed):
        self.seed, self.random = seed, np.random.default_rng(seed)
        self.scalars, self.bodies = [], []

    def numbers(self, low, high, count=1):
        return " ".join(f"{x:.3f}" for x in self.random.uniform(low, high, count))

    def sometimes(self, *options):
        return " ".join(x for x in options if self.random.random() < 0.4)

    def several(self, names, count):
        return self.random.choice(names, count, replace=False)

    def joint(self, kind):
        name, numbers = f"j{len(self.bodies)}-{len(self.scalars)}", self.numbers
        if kind != "ball":
            self.scalars.append(name)
        limits = {"ball": "0 40", "hinge": "-40 30", "slide": "-.1 .15"}[kind]
        options = [f'range="{limits}"', f'stiffness="{numbers(0, 5)}"', 'actuatorgravcomp="true"']
        options += [f'frictionloss="{numbers(0, 0.3)}"', f'pos="{numbers(-0.05, 0.05, 3)}"']
        return f"""<joint name="{name}" type="{kind}" axis="{numbers(-1, 1, 3)}" armature=".02"
            damping="{numbers(0, 0.5)}" {self.sometimes(*options)}/>"""

    def geom(self):
        shape, numbers = self.random.choice(SHAPES), self.numbers
        size = 'mesh="lump"' if shape == "mesh" else f'size="{numbers(0.05, 0.12, 3)}"'
        options = self.sometimes('margin=".01"', 'fluidshape="ellipsoid"')
        return f"""<geom type="{shape}" {size} pos="{numbers(-0.05, 0.05, 3)}"
            euler="{numbers(-90, 90, 3)}" friction="{numbers(0.2, 1.2)} {numbers(0.005, 0.02, 2)}"
            condim="{self.random.choice([1, 3, 3, 4, 6])}" {options}/>"""

    def body(self, depth, place=None):
        random, numbers = self.random, self.numbers
        self.bodies.append(name := f"b{len(self.bodies)}")
        if place and random.random() < 0.7:
            joints = "<freejoint/>"
        else:
            joints = "".join(map(self.joint, JOINTS[random.integers(bool(place), len(JOINTS))]))
        children = (self.body(depth - 1) for _ in range(random.integers(1, 3) if depth else 0))
        return f"""<body name="{name}" pos="{place or numbers(-0.25, 0.25, 3)}"
            euler="{numbers(-90, 90, 3)}" {self.sometimes('gravcomp=".3"')}>{joints}{self.geom()}
            <site name="{name}" pos="{numbers(-0.05, 0.05, 3)}"/>{"".join(children)}</body>"""

    def tendon(self):
        first, second = (f'<site site="{x}"/>' for x in self.several(self.bodies, 2))
        options = self.sometimes('stiffness="20"', 'damping="1"', 'frictionloss=".2"')
        obstacle = self.random.choice(["knob", "drum"])
        return f"""<spatial name="rope" {options}>
            <site site="hook"/><geom geom="{obstacle}" sidesite="side"/>{first}{second}</spatial>"""

    def equalities(self):
        # The last body is on the second tree, so a joint can move it against the first body.
        ends = f'body1="{self.bodies[0]}" body2="{self.bodies[-1]}"'
        options = [
            f'<connect {ends} anchor="{self.numbers(-0.1, 0.1, 3)}" {SOFT}/>',
            f'<weld {ends} torquescale=".3" {SOFT}/>',
            f'<tendon tendon1="rope" {SOFT}/>',
        ]
        joints = self.several(self.scalars, min(2, len(self.scalars)))
        named = " ".join(f'joint{k}="{name}"' for k, name in enumerate(joints, 1))
        coupling = named and f'<joint {named} polycoef="0 {self.numbers(-1, 1, 4)}" {SOFT}/>'
        return options[self.seed % 3] + coupling

    def xml(self):
        random, numbers = self.random, self.numbers
        trees = self.body(2, "0 0 .25") + self.body(random.integers(2), ".2 .1 .4")
        kinds = '<motor gear="2" joint="{}"/>', '<position kp="8" kv=".3" joint="{}"/>'
        actuators = [random.choice(kinds).format(joint) for joint in self.scalars]
        on_sites = "accelerometer", "force", "torque", "gyro", "rangefinder"
        sensors = [f'<{x} site="{random.choice(self.bodies)}"/>' for x in on_sites]
        fluid = f'density="30" viscosity=".1" wind="{numbers(-2, 2, 3)}"' * (self.seed % 3 < 2)
        return f"""
        <mujoco>
          <option timestep=".003" integrator="{INTEGRATORS[self.seed % 4]}" {fluid}
                  cone="{("pyramidal", "elliptic")[self.seed // 3 % 2]}"/>
          <asset><mesh name="lump" vertex="{numbers(-0.12, 0.12, 30)}"/></asset>
          <worldbody>
            <geom type="plane" size="0 0 1" euler="3 -4 0" condim="1"/>
            <site name="hook" pos="0 0 1.2"/><site name="side" pos=".2 0 .9"/>
            <geom name="knob" size=".1" pos="0 0 .9"/>
            <geom name="drum" type="cylinder" size=".1 .1" pos="0 0 .9" euler="90 0 0"/>
            {trees}
          </worldbody>
          <tendon>{self.tendon()}</tendon>
          <equality>{self.equalities()}</equality>
          <actuator>{"".join(actuators)}<velocity tendon="rope" kv="2"/></actuator>
          <sensor>
            {"".join(sensors)}<contact subtree1="b0" data="found force torque" reduce="netforce"/>
          </sensor>
        </mujoco>"""


@pytest.mark.parametrize("seed", [2, 3])
def test_random_trees_step_as_in_mujoco(seed):
    """With the seed 1 of the next test, these have every cone and equality, and all but Euler."""
    cases = check_xml(Scene(seed).xml(), episode_steps=32, share=0.97)
    assert np.mean(cases.sensordata[:, -7] > 0) > 0.15


def test_each_environment_has_its_own_model_and_its_own_bits():
    nominal = mujoco.MjModel.from_xml_string(Scene(1).xml())
    random, models = np.random.default_rng(0), [copy.copy(nominal) for _ in range(4)]
    for model in models:
        for name in sorted(OVERRIDABLE - {"qpos0"}):
            getattr(model, name)[:] *= random.uniform(0.8, 1.2, getattr(model, name).shape)
        scalars = model.jnt_qposadr[model.jnt_type >= mujoco.mjtJoint.mjJNT_SLIDE.value]
        model.qpos0[scalars] += random.uniform(-0.05, 0.05, len(scalars))
        mujoco.mj_setConst(model, mujoco.MjData(model))
    each = [agreement.record(model, 2, 32, start=shake) for model in models]
    cases = jax.tree.map(lambda *x: np.concatenate(x), *each)
    overrides = {
        name: np.float32([getattr(model, name) for model in models]).repeat(32, axis=0)
        for name in OVERRIDABLE
    }
    step, given = jax.jit(jax.vmap(VectorEngine(nominal, 2).step)), (*cases[:2], overrides)
    after, readings = results = jax.device_get(step(*given))
    assert np.mean(agreement.errors(after.qvel, cases.after.qvel) < 1e-3) > 0.97
    assert np.mean(agreement.errors(readings.sensordata, cases.sensordata) < 3e-3) > 0.97

    order, sound = random.permutation(len(cases.ctrl)), np.arange(len(cases.ctrl)) % 7 > 0
    shuffled = jax.tree.map(lambda x: x[order], given)
    shuffled[0].qpos[~sound] = np.nan
    for found, expected in zip(*map(jax.tree.leaves, (step(*shuffled), results)), strict=True):
        assert np.asarray(found)[sound].tobytes() == expected[order[sound]].tobytes()
