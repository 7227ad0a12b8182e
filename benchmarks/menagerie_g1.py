"""Drive MuJoCo Menagerie's G1 with an exported policy, under noise, randomisation and pushes."""

import copy
import tempfile
from pathlib import Path

import mujoco
import numpy as np

import mcpjax
from examples.drive import Driver
from mcpjax.legged.robot import Randomizer
from mcpjax.legged.servo_robot import NOISE


class NoisyDriver(Driver):
    random = np.random.default_rng(1)

    def observe(self, data: mujoco.MjData, command: np.ndarray) -> dict:
        groups = super().observe(data, command)
        draw = self.random.uniform
        return groups | {k: groups[k] + draw(-x, x, len(groups[k])) for k, x in NOISE.items()}


def play(run: Path, scene: Path, episodes: int = 128, steps: int = 1000) -> dict[str, float]:
    """Play on another model, with a biped's rules for commands, pushes and falls."""
    task, random = mcpjax.Run(run).config.task.blank_task(), np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as scratch:
        file = mcpjax.export(run, Path(scratch, "policy.onnx"))
        driver = NoisyDriver(file, nominal := mujoco.MjModel.from_xml_path(str(scene)))
    data, randomizer, errors, falls = mujoco.MjData(nominal), Randomizer(nominal, task.feet), [], 0
    for _ in range(episodes):
        driver.model = model = copy.copy(nominal)
        randomizer.dynamics(model, random, task.randomization)
        randomizer.hardware(model, random, task.hardware_randomization)
        mujoco.mj_setConst(model, data)
        driver.reset(data)
        base, calm, seen = data.body(model.jnt_bodyid[0]), 0.0, []
        for step in range(steps):
            if not step or random.random() < task.dt / 5:
                used = random.random(3) < (0.85, 0.4, 0.5)
                command = random.uniform(-1, 1, 3) * task.steering_limits * used
            calm += task.dt
            if calm > 1 and random.random() < task.dt:
                calm, base.xfrc_applied[:2] = 0.0, random.uniform(-task.push, task.push, 2)
            base.xfrc_applied[:2] *= calm < 0.19
            driver.step(data, command)
            velocity = data.qvel[:3] @ base.xmat.reshape(3, 3)[:, :2]
            seen.append(np.linalg.norm(velocity - command[:2]))
            if base.xmat[8] < 0.6 or data.qpos[2] < 2 / 3 * task.standing_height:
                falls += 1
                break
        errors.append(np.mean(seen))
    return {"velocity error, m/s": np.mean(errors), "falls, %": 100 * falls / episodes}
