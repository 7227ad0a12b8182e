"""The Unitree Go1. To begin a quadruped of your own, copy this file and `go1.xml`."""

from mcpjax.legged import Quadruped


class Go1Joystick(Quadruped, name="go1-joystick"):
    """A Unitree Go1 follows velocity commands."""

    scene = "go1.xml"
    feet = ("FR", "FL", "RR", "RL")
    foot_height = 0.023
    action_scale = 0.6
    pose_weights = {"*hip": 1.0, "*thigh": 0.3, "*calf": 0.1}
    # The IMU is to the right of the middle, as on the real robot.
    imu, symmetric = "imu", False
    hardware_randomization, trot_shaping, velocity_shaping = 0.0, 0.0, 0.0


class Go1Rough(Go1Joystick, name="go1-rough"):
    """The Go1 follows velocity commands over noise, slopes, stairs and blocks."""

    terrain, height_scan, swing_height = "rough", True, 0.12
    imu, symmetric = "", True
    hardware_randomization = 1.0
    training_episode_steps = 500
