"""Drive an exported joystick policy in plain MuJoCo. It needs neither JAX nor mcpjax.

    mcpjax export pretrained:g1-joystick --onnx g1.onnx
    python examples/drive.py g1.onnx mujoco_menagerie/unitree_g1/scene_mjx.xml 0.8 0 0.3

All that it knows of the robot comes from the ONNX file's metadata.
"""

import argparse
import json

import mujoco
import numpy as np
import onnxruntime


class Driver:
    def __init__(self, onnx_file, model):
        """It makes the model's actuators into the servos that the policy was trained with."""
        self.model, self.session = model, onnxruntime.InferenceSession(onnx_file)
        metadata = self.session.get_modelmeta().custom_metadata_map
        self.about = about = {key: json.loads(text) for key, text in metadata.items()}
        self.substeps = round(about["control_step"] / model.opt.timestep)
        self.joints = [model.joint(joint["name"]) for joint in about["joints"]]
        self.home = np.array([joint["home"] for joint in about["joints"]])
        driven = model.actuator_trnid[:, 0].tolist()
        self.servos = [driven.index(model.joint(x["joint"]).id) for x in about["actuators"]]
        for servo, x in zip(map(model.actuator, self.servos), about["actuators"], strict=True):
            servo.gear[0], servo.biastype = 1, mujoco.mjtBias.mjBIAS_AFFINE
            servo.gainprm[0], servo.biasprm[:3] = x["kp"], (0, -x["kp"], -x["kd"])
            servo.ctrllimited, servo.ctrlrange = "clamp" in x, x.get("clamp", 0)
            servo.forcelimited, servo.forcerange = "torque_limits" in x, x.get("torque_limits", 0)

    def reset(self, data):
        """Stand the robot up at the origin."""
        mujoco.mj_resetData(self.model, data)
        data.qpos[2] = self.about["task"]["base_height"]
        data.qpos[[joint.qposadr[0] for joint in self.joints]] = self.home
        self.forget()

    def forget(self):
        """Clear the policy's memory."""
        self.action, self.feeds = np.zeros(len(self.servos)), {}
        for port in (x for x in self.session.get_inputs() if x.name == "state"):
            state = np.zeros((1, port.shape[1]), np.float32)
            self.feeds = {"state": state, "episode_start": np.array([True])}

    def step(self, data, command):
        """Take one control step, towards a forward, a sideways and a turning speed."""
        groups = self.observe(data, np.array(command))
        obs = np.concatenate([groups[x["name"]] for x in self.about["observation"]])
        action, *state = self.session.run(None, {"obs": np.float32([obs]), **self.feeds})
        self.action = action[0]
        if state:
            self.feeds = {"state": state[0], "episode_start": np.array([False])}
        data.ctrl[self.servos] = self.targets()
        mujoco.mj_step(self.model, data, self.substeps)

    def targets(self):
        """Return the angle that each servo should have, for the latest action."""
        pairs = zip(self.about["actuators"], self.action, strict=True)
        return [x["offset"] + x["scale"] * value for x, value in pairs]

    def observe(self, data, command):
        """Return every group that a joystick policy may read. A real robot has sensors for them."""
        for stage in (mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_comVel):
            stage(self.model, data)
        task, motion, turn = self.about["task"], np.zeros(6), np.zeros(9)
        body = data.body(task["imu"]["body"])
        mujoco.mj_objectVelocity(self.model, data, mujoco.mjtObj.mjOBJ_XBODY, body.id, motion, 1)
        mujoco.mju_quat2Mat(turn, np.array(task["imu"]["quat"], float))
        turn = turn.reshape(3, 3)
        groups = {
            "velocity": (motion[3:] + np.cross(motion[:3], task["imu"]["pos"])) @ turn,
            "angular_velocity": motion[:3] @ turn,
            "gravity": -body.xmat[6:] @ turn,
            "joints_from_home": data.qpos[[x.qposadr[0] for x in self.joints]] - self.home,
            "joint_velocities": data.qvel[[x.dofadr[0] for x in self.joints]],
            "last_action": self.action,
            "goal": command,
        }
        if clock := task.get("clock"):
            angle = 2 * np.pi * data.time / clock["seconds"]
            is_moving = np.abs(command).max() > clock["least_command"]
            groups["clock"] = is_moving * np.array([np.cos(angle), np.sin(angle)])
        if any(x["name"] == "heights" for x in self.about["observation"]):
            groups["heights"] = self.scan(data, np.array(task["scan_points"]))
        return groups

    def scan(self, data, points):
        """Return the ground's height from the base's, at points that turn with its heading."""
        x, y = data.body(self.model.jnt_bodyid[0]).xmat[[0, 3]]
        places = data.qpos[:2] + points @ np.array([[x, y], [-y, x]]) / np.hypot(x, y)
        # Rays should hit only the ground, so that alone is put in the last group of geoms.
        groups, own = np.uint8(np.arange(6) == 5), self.model.geom_group.copy()
        self.model.geom_group[:] = 5 * (self.model.body_weldid[self.model.geom_bodyid] == 0)
        starts, down = [(*xy, data.qpos[2] + 1) for xy in places], (0.0, 0.0, -1.0)
        depths = [mujoco.mj_ray(self.model, data, x, down, groups, 1, -1, None) for x in starts]
        self.model.geom_group[:] = own
        return 1 - np.array(depths)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Drive an exported policy in plain MuJoCo.")
    parser.add_argument("onnx_file")
    parser.add_argument("scene", help="the robot's MJCF file")
    parser.add_argument("speed", nargs=3, type=float, help="forward, sideways and turning")
    arguments = parser.parse_args()
    model = mujoco.MjModel.from_xml_path(arguments.scene)
    driver, data = Driver(arguments.onnx_file, model), mujoco.MjData(model)
    driver.reset(data)
    for second in range(1, 11):
        while data.time < second:
            driver.step(data, arguments.speed)
        print(f"After {second} s the base is at {data.qpos[:3].round(2)}.")
