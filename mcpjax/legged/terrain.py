"""Rough ground, as one height field of square tiles in rows of rising difficulty."""

import functools
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Float, PRNGKeyArray
from numpy.typing import NDArray

from mcpjax.errors import UsageError, unknown

KINDS = ("noise", "slope_up", "slope_down", "stairs_up", "stairs_down", "blocks")
"""Up and down are as a robot meets them on its way out from the middle of a tile."""
MARGIN, PLATFORM = 0.5, 0.6
"""In metres: the level strip along each edge of a tile, and half the side of its level middle."""
TREAD, BLOCK, BUMP = 0.3, 0.5, 0.2
"""In metres: the depth of a stair, the side of a block, and the spacing of the noise."""
MOST_HEIGHTS = 2**24


@dataclass(frozen=True)
class Terrain:
    """Rough terrain, as a grid of square tiles.

    Each column has one kind of terrain, and each row is harder than the one before. The grid starts
    at the origin, with the columns along x and the rows along y. The heights and the slope that you
    give are those of the last row. Row r of n, counted from 0, has (r + 1) / n of them.
    """

    seed: int = 0
    """The random seed of the noise and the blocks."""
    rows: int = 6
    """The number of rows, which are the levels of difficulty."""
    kinds: tuple[str, ...] = KINDS
    """The kind of each column: noise, slope_up, slope_down, stairs_up, stairs_down or blocks."""
    stair_height: float = 0.12
    """The rise of a stair, in metres."""
    slope: float = 20.0
    """The angle of a slope, in degrees."""
    block_height: float = 0.1
    """The height of the highest block above the lowest, in metres."""
    noise_height: float = 0.08
    """The height of the highest bump above the lowest, in metres."""
    tile_size: float = 6.0
    """The side of a tile, in metres."""
    cell_size: float = 0.05
    """The resolution of the height field, in metres. The vertical face of a stair or a block spans
    one cell."""

    def __post_init__(self) -> None:
        for kind in set(self.kinds) - set(KINDS):
            raise unknown("kind of terrain", kind, KINDS)
        sizes = self.stair_height, self.slope, self.block_height, self.noise_height
        if not (self.kinds and self.rows >= 1 and min(sizes) >= 0 and self.slope < 90):
            raise UsageError(
                "A Terrain needs a row and a kind at least. Its heights and its slope must not be "
                "negative, and the slope must be under 90 degrees."
            )
        halves = self.tile_size / 2 / self.cell_size if self.cell_size > 0 else 0.5
        if self.tile_size < 3 or abs(halves - round(halves)) > 1e-6:
            raise UsageError(
                "A Terrain's tile_size must be at least 3 m, and an even multiple of its cell_size."
            )
        if self.rows * len(self.kinds) * (2 * halves) ** 2 > MOST_HEIGHTS:
            raise UsageError(
                f"A Terrain can have at most {MOST_HEIGHTS:,} heights in its height field. Use "
                "fewer tiles or a larger cell_size."
            )

    @functools.cached_property
    def heights(self) -> NDArray[np.float64]:
        """The heights in metres, indexed by y and then x. They include a flat border of 0.5 m."""
        random = np.random.default_rng(self.seed)
        levels = np.arange(1, self.rows + 1) / self.rows
        tiles = [[self._tile(kind, level, random) for kind in self.kinds] for level in levels]
        return np.pad(np.block(tiles), (self._border, self._border + 1))

    def replace_floor(self, floor: mujoco.MjsGeom, spec: mujoco.MjSpec) -> None:
        """Turn a plane geom into this terrain. The geom keeps its name and contact parameters."""
        (rows, columns), low, high = self.heights.shape, self.heights.min(), self.heights.max()
        half = (np.array([columns, rows]) - 1) * self.cell_size / 2
        size = [*half, max(high - low, 1e-3), 1.0]
        spec.add_hfield(
            name="terrain", size=size, nrow=rows, ncol=columns, userdata=self.heights.ravel()
        )
        floor.type, floor.hfieldname = mujoco.mjtGeom.mjGEOM_HFIELD, "terrain"
        floor.pos = [*(half - self._border * self.cell_size), low]

    def centre(self, row: ArrayLike, column: ArrayLike) -> Float[Array, " 2"]:
        """Return x and y of the middle of a tile, where the ground is level."""
        return (jnp.array([column, row]) + 0.5) * self.tile_size

    def within_row(self, xy: Float[Array, " 2"], row: ArrayLike) -> Float[Array, " 2"]:
        """Return the position wrapped into the given row.

        A position that has left the row comes back in on the opposite side. The edges of all tiles
        are flat and at the same height, so the robot does not feel the move.
        """
        low = jnp.array([0, row]) * self.tile_size
        size = np.array([len(self.kinds), 1], np.float32) * self.tile_size
        return xy - jnp.floor((xy - low) / size) * size

    def next_row(self, row: ArrayLike, change: ArrayLike, key: PRNGKeyArray) -> Array:
        """Return the row after a `change` of -1, 0 or 1.

        A robot that moves past the last row gets a random row.
        """
        moved = jnp.maximum(jnp.add(row, change), 0)
        return jnp.where(moved < self.rows, moved, jax.random.randint(key, (), 0, self.rows))

    @property
    def _border(self) -> int:
        return round(MARGIN / self.cell_size)

    def _tile(self, kind: str, level: float, random: np.random.Generator) -> Any:
        """A tile is its own mirror image in y, so that a symmetric task stays symmetric on it."""
        half, count = self.tile_size / 2, round(self.tile_size / self.cell_size)
        along = np.arange(count) * self.cell_size - half
        x, y = np.meshgrid(along, np.abs(along))
        reach = np.maximum(np.abs(x), y).round(9)
        inward = (half - MARGIN - reach.clip(PLATFORM)).clip(0)
        shape, _, way = kind.partition("_")
        if shape == "slope":
            heights = np.tan(np.radians(level * self.slope)) * inward
        elif shape == "stairs":
            heights = level * self.stair_height * np.ceil(inward / TREAD - 1e-6)
        else:
            side, height = (
                (BLOCK, self.block_height) if shape == "blocks" else (BUMP, self.noise_height)
            )
            coarse = random.uniform(-0.5, 0.5, (int(2 * half / side) + 2,) * 2)
            places = np.array([y, x + half]) / side + 1e-6
            heights = level * height * _sampled(coarse, places, smooth=shape == "noise")
            heights *= (reach > PLATFORM) & (inward > 0)
        return -heights if way == "up" else heights


def _sampled(grid: NDArray[np.float64], places: Any, smooth: bool) -> Any:
    from scipy.ndimage import map_coordinates

    return map_coordinates(grid, places, order=int(smooth))
