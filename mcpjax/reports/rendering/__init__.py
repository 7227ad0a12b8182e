"""What videos and plots show unless told otherwise. `--help` reads these, so it is light."""

from typing import NamedTuple

STEPS = 200
HAZARD_STEPS = 2000
"""Of a report on a task with hazards, which are met too seldom to show in fewer."""
VIDEO_SIZE = (480, 360)
GRID_SIZE = (960, 720)
"""Of a video of skills side by side."""
GHOST_COLOUR = (0.2, 0.75, 0.4, 0.35)
CAMERAS = {"follow": (90, -35), "side": (90, -10), "front": (180, -15), "top": (90, -89.9)}
"""The azimuth and elevation of those that any model has. They move with the robot."""
PAINTER_IS_READY = "OpenGL works"


class Shot(NamedTuple):
    size: tuple[int, int]
    camera: str
    overlay: bool = True
