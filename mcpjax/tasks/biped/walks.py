"""A gait generator: the biped's walks, turns and side steps, from footsteps along a path."""

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter1d

Series = NDArray[np.float64]
"""An array with a row for each frame."""

FPS = 30
STRIDE_FRAMES = 24
SWING = 0.4
"""The share of a stride for which each foot is in the air."""
THIGH, SHIN, ANKLE_HEIGHT, HIP_WIDTH = 0.42, 0.41, 0.05, 0.085
"""In metres, as in biped.xml."""
TRACK_WIDTH, STEP_HEIGHT, SWAY, TALLEST = 0.11, 0.09, 0.02, 0.85
SPEEDS = np.array([[-0.5, -0.35, -1.8], [1.3, 0.35, 1.8]])
"""The least and the most forward, sideways and turning speed."""


def random_walk(seed: int, seconds: float = 10.0) -> Series:
    """Return the `qpos` of a walk whose speeds change every second or two."""
    # Unlike a Generator's, this stream is the same in every NumPy.
    random, frames = np.random.RandomState(seed), round(seconds * FPS) + 1
    commands = random.uniform(SPEEDS[0], SPEEDS[1], (frames, 3))
    commands *= random.rand(frames, 3) < (0.9, 0.5, 0.7)
    held = np.repeat(commands, random.randint(FPS, 2 * FPS, frames), axis=0)[:frames]
    return walk(gaussian_filter1d(held, FPS / 4, axis=0), random.rand())


def walk(speeds: Series, phase: float = 0.0) -> Series:
    """Return the `qpos` in each frame, for the forward, sideways and turning speeds in each."""
    margin = STRIDE_FRAMES
    speeds = np.pad(speeds, ((margin, margin), (0, 0)), mode="edge")
    # The path is complex, x + iy, so that a turn is a product.
    yaw = np.cumsum(speeds[:, 2]) / FPS
    path = np.cumsum((speeds[:, 0] + 1j * speeds[:, 1]) * np.exp(1j * yaw)) / FPS
    strides = phase + np.arange(len(speeds)) / STRIDE_FRAMES
    # The pelvis leans over the right foot while the left one swings.
    pelvis = path - 1j * SWAY * np.cos(2 * np.pi * (strides - SWING / 2)) * np.exp(1j * yaw)
    legs = []
    for side, lag in ((1, 0.0), (-1, 0.5)):
        place, foot_yaw, lift = _footsteps(path, yaw, strides - lag, side)
        hip = pelvis + 1j * side * HIP_WIDTH * np.exp(1j * yaw)
        legs.append(((place - hip) * np.exp(-1j * foot_yaw), foot_yaw - yaw, ANKLE_HEIGHT + lift))
    reachable = [z + np.sqrt((0.98 * (THIGH + SHIN)) ** 2 - np.abs(x) ** 2) for x, _, z in legs]
    height = gaussian_filter1d(np.minimum(np.minimum(*reachable), TALLEST), 1.5)
    base = [pelvis.real, pelvis.imag, height, np.cos(yaw / 2), 0 * yaw, 0 * yaw, np.sin(yaw / 2)]
    angles = [x for offset, turn, z in legs for x in (turn, *_leg_angles(offset, height - z))]
    return np.stack([*base, *angles], axis=1)[margin:-margin]


def velocities(qpos: Series) -> Series:
    """Return the `qvel` of such a walk, whose pelvis turns only about the vertical."""
    yaw = np.unwrap(2 * np.arctan2(qpos[:, 6], qpos[:, 3]))
    places = np.column_stack([qpos[:, :3], 0 * yaw, 0 * yaw, yaw, qpos[:, 7:]])
    return np.asarray(np.gradient(places, 1 / FPS, axis=0))


def _footsteps(
    path: NDArray[np.complex128], yaw: Series, strides: Series, side: int
) -> tuple[NDArray[np.complex128], Series, Series]:
    """Return a foot's place, yaw and lift. It stands beside where the path is in mid-stance."""
    number, phase = np.divmod(strides, 1)
    swing = np.minimum(phase / SWING, 1)
    along, beside = swing**2 * (3 - 2 * swing), path + 1j * side * TRACK_WIDTH * np.exp(1j * yaw)

    def moved(values: NDArray[np.inexact]) -> NDArray:
        old, new = (np.interp(number + k + (1 + SWING) / 2, strides, values) for k in (-1, 0))
        return np.asarray(old + (new - old) * along)

    return moved(beside), moved(yaw), STEP_HEIGHT * np.sin(np.pi * swing) ** 2


def _leg_angles(offset: NDArray[np.complex128], drop: Series) -> list[Series]:
    """Return the hip's roll and pitch, the knee, and the ankle's pitch and roll, for a flat foot.

    The ankle is `offset` from the hip in the foot's own axes, and `drop` below it.
    """
    roll, depth = np.arctan2(offset.imag, drop), np.hypot(offset.imag, drop)
    reach = np.minimum(np.hypot(offset.real, depth), 0.999 * (THIGH + SHIN))
    knee = np.arccos((reach**2 - THIGH**2 - SHIN**2) / (2 * THIGH * SHIN))
    bend = np.arctan2(SHIN * np.sin(knee), THIGH + SHIN * np.cos(knee))
    pitch = -np.arctan2(offset.real, depth) - bend
    return [roll, pitch, knee, -pitch - knee, -roll]
