"""The Unitree G1. To begin a biped of your own, copy this file and `g1.xml`."""

from mcpjax.legged import Biped
from mcpjax.tracking import ClipTracking

_TRACKED_LINKS = ("hip_roll", "knee", "ankle_roll", "shoulder_roll", "elbow", "wrist_yaw")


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


class G1Tracking(ClipTracking, name="g1-tracking"):
    """A Unitree G1 humanoid follows the motion clips that task.clip names."""

    scene = "g1.xml"
    feet = ("left_foot", "right_foot")
    imu = "imu"
    substeps = 4
    push = 40.0
    bodies = (
        "torso_link",
        *(f"{side}_{link}_link" for side in ("left", "right") for link in _TRACKED_LINKS),
    )
    # Stiffer servos than the joystick's hold a pose better, and need smaller corrections.
    stiffness = {"*hip*": 120, "*knee*": 150, "*ankle*": 50, "waist*": 150, "*wrist*": 20, "*": 60}
    damping = {"*hip*": 4, "*knee*": 4, "waist*": 5, "*": 2}
    action_scale = {
        **{"*hip_yaw*": 0.3, "*hip*": 0.5, "*knee*": 0.6, "*ankle_pitch*": 0.6, "*ankle*": 0.3},
        **{"waist*": 0.15, "*": 0.0},
    }
