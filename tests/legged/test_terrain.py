import jax
import mujoco
import numpy as np
import pytest

from mcpjax import UsageError
from mcpjax.legged import Terrain
from mcpjax.physics.ground import Ground

TERRAIN = Terrain(rows=3)


@pytest.fixture(scope="module")
def height():
    spec = mujoco.MjSpec()
    TERRAIN.replace_floor(spec.worldbody.add_geom(size=(1, 1, 1)), spec)
    ground = Ground(spec.compile())
    return lambda xy: np.array(ground.height(np.float32(xy)))


def outwards(row, kind):
    """Return points from the middle of a tile to its edge, 5 cm apart."""
    return TERRAIN.centre(row, TERRAIN.kinds.index(kind)) + np.outer(np.arange(61), [0.05, 0])


@pytest.mark.parametrize(("row", "share"), [(0, 1 / 3), (2, 1)])
def test_the_last_row_has_stairs_of_12_cm_and_slopes_of_20_degrees(height, row, share):
    for way, sign in (("up", 1), ("down", -1)):
        rises = sign * np.diff(height(outwards(row, f"stairs_{way}")))
        np.testing.assert_allclose(rises[np.abs(rises) > 1e-3], [0.12 * share] * 7, atol=1e-4)
        rises = sign * np.diff(height(outwards(row, f"slope_{way}")))
        assert np.degrees(np.arctan(rises.max() / 0.05)) == pytest.approx(20 * share, abs=0.05)


def test_the_seed_draws_the_noise_and_the_blocks():
    assert (Terrain(rows=3).heights == TERRAIN.heights).all()
    assert 0.05 < np.abs(Terrain(seed=1, rows=3).heights - TERRAIN.heights).max() <= 0.1


def test_a_robot_that_leaves_its_row_comes_back_on_the_same_level_ground(height):
    for xy, expected in (([8, 12.01], [8, 6.01]), ([-0.01, 7], [35.99, 7]), ([8, 7], [8, 7])):
        np.testing.assert_allclose(TERRAIN.within_row(np.float32(xy), 1), expected, atol=1e-5)
    edges = np.stack(np.meshgrid(np.arange(0, 36, 0.1), [5.55, 6.45, 11.55, 12.45]), axis=-1)
    np.testing.assert_allclose(height(edges), 0, atol=1e-5)


def test_the_curriculum_moves_by_one_row_and_from_the_top_to_any():
    keys = jax.random.split(jax.random.PRNGKey(0), 50)
    moves = {(0, -1): {0}, (1, -1): {0}, (1, 1): {2}, (2, 0): {2}, (2, 1): {0, 1, 2}}
    for (row, change), expected in moves.items():
        assert (
            set(jax.vmap(TERRAIN.next_row, (None, None, 0))(row, change, keys).tolist()) == expected
        )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"kinds": ("stairs",)}, "stairs_up"),
        ({"rows": 0}, "a row"),
        ({"cell_size": 0.001}, "at most"),
    ],
)
def test_a_bad_terrain_is_refused(settings, message):
    with pytest.raises(UsageError, match=message):
        Terrain(**settings)
