"""Seeded random robots that fall over each other, against MuJoCo C."""

import numpy as np
import pytest

from tests.physics.vector.oracle import check_xml


def random_scene(seed):
    random = np.random.default_rng(seed)
    scalars, bodies = [], []

    def numbers(low, high, count=1):
        return " ".join(f"{x:.3f}" for x in random.uniform(low, high, count))

    def sometimes(attribute):
        return attribute if random.random() < 0.4 else ""

    def joint(kind):
        name = f"j{len(bodies)}-{len(scalars)}"
        if kind != "ball":
            scalars.append(name)
        limits = {"ball": "0 40", "hinge": "-40 30", "slide": "-.1 .15"}[kind]
        options = [f'range="{limits}"', f'stiffness="{numbers(0, 5)}"']
        options += [f'frictionloss="{numbers(0, 0.3)}"', f'pos="{numbers(-0.05, 0.05, 3)}"']
        return f"""<joint name="{name}" type="{kind}" axis="{numbers(-1, 1, 3)}" armature=".02"
            damping="{numbers(0, 0.5)}" {" ".join(map(sometimes, options))}/>"""

    def body(depth, place=None):
        bodies.append(name := f"b{len(bodies)}")
        kinds = [
            [],
            ["hinge"],
            ["ball"],
            ["slide", "hinge"],
            ["hinge", "hinge"],
            ["hinge", "slide"],
        ]
        chosen = kinds[random.integers(bool(place), len(kinds))]
        joints = "<freejoint/>" if place and random.random() < 0.7 else "".join(map(joint, chosen))
        geom = f"""<geom type="{random.choice(["sphere", "capsule", "capsule", "box"])}"
            size="{numbers(0.05, 0.12, 3)}" pos="{numbers(-0.05, 0.05, 3)}"
            euler="{numbers(-90, 90, 3)}" friction="{numbers(0.2, 1.2)}"
            condim="{random.choice([1, 3])}" {sometimes('margin=".01"')}/>"""
        children = "".join(body(depth - 1) for _ in range(random.integers(1, 3) if depth else 0))
        return f"""<body name="{name}" pos="{place or numbers(-0.25, 0.25, 3)}"
            euler="{numbers(-90, 90, 3)}">{joints}{geom}<site name="{name}"/>{children}</body>"""

    trees = body(2, "0 0 .25") + body(random.integers(2), ".2 .1 .4")
    actuators = [
        random.choice(['<motor gear="2" joint="{}"/>', '<position kp="8" kv=".3" joint="{}"/>'])
        for _ in scalars
    ]
    sensors = [f'<{x} site="{random.choice(bodies)}"/>' for x in ("accelerometer", "force", "gyro")]
    return f"""
    <mujoco>
      <option timestep=".003" integrator="{("Euler", "implicitfast", "RK4")[seed % 3]}"/>
      <worldbody><geom type="plane" size="0 0 1" euler="3 -4 0" condim="1"/>{trees}</worldbody>
      <actuator>{"".join(map(str.format, actuators, scalars))}</actuator>
      <sensor>{"".join(sensors)}</sensor>
    </mujoco>"""


@pytest.mark.parametrize("seed", range(6))
def test_random_trees_step_as_in_mujoco(seed):
    cases = check_xml(random_scene(seed), episode_steps=32, share=0.97)
    assert np.abs(cases.cfrc_ext).any(axis=(1, 2)).mean() > 0.15
