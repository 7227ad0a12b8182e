"""MuJoCo Menagerie's Unitree Go2, unedited, learns to follow a joystick.

git clone https://github.com/google-deepmind/mujoco_menagerie
mcpjax train go1-joystick --import examples/go2_joystick.py --task.name go2-joystick
"""

from mcpjax.legged import Quadruped


class Go2Joystick(Quadruped, name="go2-joystick"):
    """A Unitree Go2 follows velocity commands."""

    scene: str = "mujoco_menagerie/unitree_go2/scene.xml"
    """The MJCF file of the Go2 on a floor."""
    feet = ("FL", "FR", "RL", "RR")
    foot_height = 0.01
    substeps = 10
    # The model's torque motors become position servos. Its joints have enough damping.
    stiffness, damping = 50.0, 0.0
    action_scale = 1.0
    pose_weights = {"*hip*": 1.0, "*thigh*": 0.3, "*calf*": 0.1}
