"""Evaluate a joystick policy on MuJoCo C, under noise, randomisation and pushes.

    python -m benchmarks.legged pretrained:go1-rough
    python -m benchmarks.legged pretrained:g1-joystick --scene unitree_g1/scene_mjx.xml

With --scene, the policy is exported, and examples/drive.py drives that other model of the robot.
"""

import argparse
import copy
import sys
import tempfile
from pathlib import Path

import mujoco
import numpy as np

import mcpjax
from examples.drive import Driver
from mcpjax.cli.flags import add_import_flag, import_tasks
from mcpjax.legged.robot import Randomizer
from mcpjax.legged.servo_robot import NOISE

UNSEEN_TERRAIN = 2
"""Training has the terrain of seed 0, and chooses its best policy on that of seed 1."""


class NoisyDriver(Driver):
    random = np.random.default_rng(1)

    def observe(self, data: mujoco.MjData, command: np.ndarray) -> dict:
        groups = super().observe(data, command)
        draw = self.random.uniform
        return groups | {k: groups[k] + draw(-x, x, len(groups[k])) for k, x in NOISE.items()}


def driven(run: str, scene: Path, episodes: int, steps: int = 1000) -> dict[str, float]:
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
            speeds = np.append(data.qvel[:3] @ base.xmat.reshape(3, 3)[:, :2], data.qvel[5])
            seen.append((np.linalg.norm((speeds - command)[:2]), abs(speeds[2] - command[2])))
            if base.xmat[8] < 0.6 or data.qpos[2] < 2 / 3 * task.standing_height:
                falls += 1
                break
        errors.append(np.mean(seen, axis=0))
    names = ("velocity_error_mean", "turning_error_mean")
    means = dict(zip(names, np.mean(errors, axis=0), strict=True))
    return means | {"terminated_rate": falls / episodes}


def evaluated(run: str | Path, episodes: int = 256, rough: bool = False) -> dict[str, float]:
    task = {"terrain_seed": UNSEEN_TERRAIN} | ({"terrain": "rough"} if rough else {})
    return mcpjax.evaluate(run, episodes=episodes, task=task)


def described(scores: dict[str, float]) -> str:
    shown = ("error_mean", "terminated_rate", "/episodes")
    return "\n".join(f"{name:32}{x:.3f}" for name, x in scores.items() if name.endswith(shown))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("--episodes", type=int, default=256)
    parser.add_argument("--scene", type=Path, help="another MJCF file of the same robot")
    parser.add_argument("--rough", action="store_true", help="put any policy on rough terrain")
    add_import_flag(parser)
    arguments = parser.parse_args()
    import_tasks("eval", sys.argv[1:])
    if arguments.scene:
        scores = driven(arguments.run, arguments.scene, arguments.episodes)
    else:
        scores = evaluated(arguments.run, arguments.episodes, arguments.rough)
    print(described(scores))


if __name__ == "__main__":
    main()
