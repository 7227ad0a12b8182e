"""The Unitree G1. To begin a biped of your own, copy this file and `g1.xml`."""

from mcpjax.legged import Biped


class G1Joystick(Biped, name="g1-joystick"):
    """A Unitree G1 humanoid follows velocity commands."""

    scene = "g1.xml"
    feet = ("left_foot", "right_foot")
    imu = "imu"
    substeps = 4
    # Actions are clipped to [-1, 1], so a scale also limits the joint's target.
    action_scale = {
        **{"*hip_pitch*": 0.7, "*hip*": 0.35, "*knee*": 0.8, "*ankle_pitch*": 0.9, "*ankle*": 0.4},
        **{"waist*": 0.15, "*shoulder_pitch*": 0.25, "*wrist*": 0.05, "*": 0.1},
    }
    pose_weights = {
        **{"*hip_pitch*": 0.1, "*hip*": 3.0, "*knee*": 0.1, "*ankle_pitch*": 0.1, "waist*": 4.0},
        **{"*shoulder_pitch*": 0.5, "*shoulder*": 2.0, "*": 1.0},
    }
    swing_pose = {"*hip_pitch*": -0.3, "*knee*": 0.6, "*ankle_pitch*": -0.3, "*": 0.0}
