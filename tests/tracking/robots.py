"""Robots that track clips, and clips for them."""

from pathlib import Path

import numpy as np

from mcpjax.tasks.biped import walks
from mcpjax.tasks.biped.body import BipedBody
from mcpjax.tracking import ClipTracking

WALK = walks.walk(np.tile([0.8, 0.0, 1.0], (61, 1)))
"""Two seconds of the biped, at 30 frames a second."""
AS_CSV = WALK[:, [0, 1, 2, 4, 5, 6, 3, *range(7, 19)]]


class Walker(ClipTracking):
    scene = Path(walks.__file__).with_name("biped.xml")
    feet, substeps = BipedBody.feet, 4
    action_scale = {"*yaw": 0.0, "*": 0.5}
    noise = randomization = hardware_randomization = push = 0.0


class Crane(ClipTracking, name="crane"):
    """An arm on a fixed base, with a soft servo."""

    scene, action_scale, substeps = "crane.xml", 1.0, 2
    residual_actions = False


def save_swing(path, size=0.5, frames=41):
    """Save two seconds of the crane."""
    np.savez(path, qpos=size * np.sin(np.linspace(0, 2 * np.pi, frames))[:, None], fps=20)
    return path
