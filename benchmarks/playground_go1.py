"""A Go1 policy as ONNX, in plain MuJoCo, on MuJoCo Playground's model with its own solver settings.

The example driver knows only what the ONNX file tells it. Commands follow Playground's rule.
"""

import importlib.util
import sys
import tempfile
from pathlib import Path

import mujoco
import numpy as np

from benchmarks import process
from examples.drive import Driver

LARGEST_COMMAND = np.array([1.5, 0.8, 1.2])
FEET = ("FR", "FL", "RR", "RL")


def playground_model() -> mujoco.MjModel:
    """With our names for its joints, and without its meshes, which are a separate download."""
    package = Path(importlib.util.find_spec("mujoco_playground").origin).parent
    scene = package / "_src/locomotion/go1/xmls/scene_mjx_feetonly_flat_terrain.xml"
    spec = mujoco.MjSpec.from_file(str(scene))
    for element in [*(geom for geom in spec.geoms if geom.meshname), *spec.meshes]:
        spec.delete(element)
    for elements, field in (spec.joints, "name"), (spec.actuators, "target"):
        for element in elements:
            setattr(element, field, getattr(element, field).removesuffix("_joint"))
    return spec.compile()


def play(run: object, episodes: int = 32, steps: int = 1000) -> dict[str, float]:
    """`trot` is the share of steps, under a command to move, on one diagonal pair of feet alone."""
    model, random = playground_model(), np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "policy.onnx")
        process.measured(sys.executable, "-m", "mcpjax", "export", run, "--onnx", file)
        driver = Driver(file, model)
    data, errors, trots, falls = mujoco.MjData(model), [], [], 0
    for _ in range(episodes):
        driver.reset(data)
        command = random.uniform(-1, 1, 3) * LARGEST_COMMAND
        for _ in range(steps):
            if random.random() < 0.02 / 5:
                new = (
                    random.uniform(-1, 1, 3)
                    * LARGEST_COMMAND
                    * (random.random(3) < (0.9, 0.25, 0.5))
                )
                command = np.where(random.random(3) < 0.5, new, command)
            driver.step(data, command)
            errors.append(np.linalg.norm(data.sensor("local_linvel").data[:2] - command[:2]))
            down = [bool(data.sensor(f"{foot}_floor_found").data[0]) for foot in FEET]
            if command.any():
                trots.append(down[0] == down[3] != down[1] == down[2])
            if data.sensor("upvector").data[2] < 0.3:
                falls += 1
                break
    return {"error": np.mean(errors), "falls": falls / episodes, "trot": np.mean(trots)}
