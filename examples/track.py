"""Play an exported tracking policy in plain MuJoCo. It needs neither JAX nor mcpjax.

    mcpjax export runs/g1-tracking --onnx dance.onnx
    python -m examples.track dance.onnx mujoco_menagerie/unitree_g1/scene_mjx.xml

The reference motion comes from the ONNX file too.
"""

import argparse

import mujoco
import numpy as np

from examples.drive import Driver


class Tracker(Driver):
    def reset(self, data, clip=0):
        """Put the robot in the first pose of the clip with that number."""
        self.tables = {name: np.array(rows) for name, rows in self.about["arrays"].items()}
        self.frame, *_, self.last = np.flatnonzero(self.tables["clip"] == clip)
        mujoco.mj_resetData(self.model, data)
        data.qpos, data.qvel = self.row("qpos"), self.row("qvel")
        self.forget()
        self.scales = np.array(self.about["task"]["action_scales"])
        self.action = np.zeros(np.count_nonzero(self.scales))

    def row(self, table):
        return self.tables[table][self.frame]

    def targets(self):
        targets = self.row("ctrl").copy()
        targets[self.scales != 0] += self.scales[self.scales != 0] * self.action
        return targets

    def step(self, data):
        super().step(data, ())
        self.frame = min(self.frame + 1, self.last)

    def observe(self, data, command):
        groups, base = super().observe(data, command), data.body(self.model.jnt_bodyid[0])
        axes = base.xmat.reshape(3, 3)
        offset = ((self.row("base_pos") - base.xpos) @ axes).clip(-0.5, 0.5)
        turn = axes.T @ self.row("base_mat")
        observed = self.about["task"]["observed_joints"]
        return groups | {
            "joint_errors": (data.qpos - self.row("qpos"))[7:][observed],
            "joint_velocities": groups["joint_velocities"][observed],
            "reference": self.row("preview"),
            "base_error": np.concatenate([offset, turn[:, 0], turn[:, 2]]),
        }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Play an exported policy's clip in plain MuJoCo.")
    parser.add_argument("onnx_file")
    parser.add_argument("scene", help="the robot's MJCF file")
    arguments = parser.parse_args()
    model = mujoco.MjModel.from_xml_path(arguments.scene)
    tracker, data = Tracker(arguments.onnx_file, model), mujoco.MjData(model)
    tracker.reset(data)
    while tracker.frame < tracker.last:
        tracker.step(data)
    error = np.linalg.norm(data.qpos[:3] - tracker.row("base_pos"))
    print(f"After {data.time:.1f} s the base is {error:.2f} m from the clip's.")
