"""MuJoCo Menagerie's Unitree H1, unedited, learns to follow a joystick.

git clone https://github.com/google-deepmind/mujoco_menagerie
mcpjax train g1-joystick --import examples/h1_joystick.py --task.name h1-joystick
"""

from mcpjax.legged import Biped


class H1Joystick(Biped, name="h1-joystick"):
    """A Unitree H1 follows velocity commands."""

    scene: str = "mujoco_menagerie/unitree_h1/scene.xml"
    """The MJCF file of the H1 on a floor."""
    feet = ("left_ankle_link", "right_ankle_link")
    foot_height = 0.07
    substeps = 10
    # The model has torque motors, which become position servos with these gains.
    stiffness = {"*hip*": 150.0, "*knee": 200.0, "*ankle": 40.0, "torso": 300.0, "*": 80.0}
    damping = {"*ankle": 2.0, "*": 4.0}
    action_scale = {"*hip_pitch": 0.6, "*hip*": 0.3, "*knee": 0.7, "*ankle": 0.8, "*": 0.1}
    pose_weights = {"*hip_pitch": 0.1, "*hip*": 3.0, "*knee": 0.1, "*ankle": 0.1, "*": 2.0}
    swing_pose = {"*hip_pitch": -0.25, "*knee": 0.5, "*ankle": -0.25, "*": 0.0}
    stride_seconds, push = 0.8, 60.0
