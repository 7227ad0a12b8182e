"""Walls round the Ant, and what a video shows between them."""

from collections.abc import Sequence
from typing import NamedTuple

import mujoco
import numpy as np

WALL_HEIGHT = 2.0
RED, GREEN, BLUE = (0.9, 0.15, 0.1, 1), (0.15, 0.75, 0.2, 1), (0.3, 0.35, 0.95, 1)


class Wall(NamedTuple):
    x: float
    y: float
    half_x: float
    half_y: float


class Marker(NamedTuple):
    """It is only drawn: a ball, or a disc on the floor."""

    radius: float
    colour: tuple[float, ...]
    flat: bool = False


def add_walls(spec: mujoco.MjSpec, walls: Sequence[Wall]) -> None:
    for x, y, half_x, half_y in walls:
        spec.worldbody.add_geom(
            type=mujoco.mjtGeom.mjGEOM_BOX,
            pos=(x, y, WALL_HEIGHT / 2),
            size=(half_x, half_y, WALL_HEIGHT / 2),
            conaffinity=1,
            rgba=(0.45, 0.47, 0.55, 1),
        )


def add_scenery(spec: mujoco.MjSpec, walls: Sequence[Wall], markers: Sequence[Marker]) -> None:
    """A mocap body for each marker, and a camera that sees all within the walls."""
    for radius, colour, flat in markers:
        spec.worldbody.add_body(mocap=True).add_geom(
            type=mujoco.mjtGeom.mjGEOM_CYLINDER if flat else mujoco.mjtGeom.mjGEOM_SPHERE,
            size=(radius, 0.02, 0),
            pos=(0, 0, 0 if flat else radius),
            contype=0,
            rgba=colour,
        )
    centres = np.array(walls)[:, :2]
    (x, y), span = (centres.max(0) + centres.min(0)) / 2, np.ptp(centres, axis=0).max()
    spec.worldbody.add_camera(
        name="scene", pos=(x, y - 0.5 * span, 1.2 * span), xyaxes=(1, 0, 0, 0, 1.2, 0.47)
    )
