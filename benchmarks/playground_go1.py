"""A Go1 policy as ONNX, in plain MuJoCo, on MuJoCo Playground's model with its own solver settings.

    python -m benchmarks.playground_go1 pretrained:go1-joystick

The controller knows only what the ONNX file tells it. Commands are drawn as Playground draws them.
"""

import importlib.util
import json
import sys
import tempfile
from pathlib import Path

import mujoco
import numpy as np
import onnxruntime

from benchmarks import process

LARGEST_COMMAND = np.array([1.5, 0.8, 1.2])
FEET = ("FR", "FL", "RR", "RL")


def playground_model() -> mujoco.MjModel:
    """Without its meshes, which are only for looks and are a separate download."""
    package = Path(importlib.util.find_spec("mujoco_playground").origin).parent
    scene = package / "_src/locomotion/go1/xmls/scene_mjx_feetonly_flat_terrain.xml"
    spec = mujoco.MjSpec.from_file(str(scene))
    for element in [*(geom for geom in spec.geoms if geom.meshname), *spec.meshes]:
        spec.delete(element)
    return spec.compile()


class Controller:
    def __init__(self, onnx_file: Path, model: mujoco.MjModel) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(onnx_file, options)
        metadata = self._session.get_modelmeta().custom_metadata_map
        about = {key: json.loads(value) for key, value in metadata.items()}
        self.substeps = round(about["control_step"] / model.opt.timestep)
        self._groups = [group["name"] for group in about["spaces"]["groups"]]
        self._actuators = [model.actuator(x["name"]).id for x in about["actuators"]]
        self._low, self._high = np.transpose([x["ctrlrange"] for x in about["actuators"]])
        self._home = np.array([joint["home"] for joint in about["joints"]])
        self.action = np.zeros(model.nu)

    def control(self, data: mujoco.MjData, command: np.ndarray) -> None:
        parts = {
            "velocity": data.sensor("local_linvel").data,
            "angular_velocity": data.sensor("gyro").data,
            "gravity": -data.site("imu").xmat[6:],
            "joints_from_home": data.qpos[7:] - self._home,
            "joint_velocities": data.qvel[6:],
            "last_action": self.action,
            "goal": command,
        }
        obs = np.concatenate([parts[name] for name in self._groups], dtype=np.float32)
        self.action = self._session.run(None, {"obs": obs[None]})[0][0]
        data.ctrl[self._actuators] = self._low + (self._high - self._low) * (self.action + 1) / 2


def play(run: object, episodes: int = 32, steps: int = 1000) -> dict[str, float]:
    """`trot` is the share of steps, under a command to move, on one diagonal pair of feet alone."""
    model, random = playground_model(), np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "policy.onnx")
        process.measured(sys.executable, "-m", "mcpjax", "export", run, "--onnx", file)
        controller = Controller(file, model)
    data, errors, trots, falls = mujoco.MjData(model), [], [], 0
    for _ in range(episodes):
        mujoco.mj_resetDataKeyframe(model, data, model.key("home").id)
        mujoco.mj_forward(model, data)
        command, controller.action = random.uniform(-1, 1, 3) * LARGEST_COMMAND, np.zeros(model.nu)
        for _ in range(steps):
            if random.random() < 0.02 / 5:
                new = (
                    random.uniform(-1, 1, 3)
                    * LARGEST_COMMAND
                    * (random.random(3) < (0.9, 0.25, 0.5))
                )
                command = np.where(random.random(3) < 0.5, new, command)
            controller.control(data, command)
            mujoco.mj_step(model, data, controller.substeps)
            errors.append(np.linalg.norm(data.sensor("local_linvel").data[:2] - command[:2]))
            down = [bool(data.sensor(f"{foot}_floor_found").data[0]) for foot in FEET]
            if command.any():
                trots.append(down[0] == down[3] != down[1] == down[2])
            if data.sensor("upvector").data[2] < 0.3:
                falls += 1
                break
    return {"error": np.mean(errors), "falls": falls / episodes, "trot": np.mean(trots)}


if __name__ == "__main__":
    print(", ".join(f"{name} {x:.3f}" for name, x in play(sys.argv[1]).items()))
