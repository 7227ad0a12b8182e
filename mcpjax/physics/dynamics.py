"""A model with other masses and friction: the same for all environments, or drawn for each."""

import copy
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from mcpjax.physics.engine import Overrides

Scales = Float[Array, " 2"]
"""The factors on every mass, and on every sliding friction."""

_FOLLOWS_MASS = (
    "body_mass",
    "body_inertia",
    "body_subtreemass",
    "body_invweight0",
    "dof_invweight0",
    "dof_M0",
)
_KNOTS = 65


def scaled(model: mujoco.MjModel, mass: float, friction: float) -> mujoco.MjModel:
    """A copy of `model` with denser or lighter bodies and rougher or smoother surfaces."""
    model = copy.copy(model)
    model.geom_friction[:, 0] *= friction
    if mass != 1:
        model.body_mass *= mass
        model.body_inertia *= mass
        mujoco.mj_setConst(model, mujoco.MjData(model))
    return model


class Dynamics:
    """`mass` and `friction` are each one factor, or the ends of a range to draw it from."""

    def __init__(
        self, nominal: mujoco.MjModel, mass: Sequence[float], friction: Sequence[float]
    ) -> None:
        self._low, self._high = (np.array([mass[end], friction[end]]) for end in (0, -1))
        self.model = scaled(nominal, mass[0], friction[0])
        self._friction = np.float32(nominal.geom_friction)
        # The stiffness of contacts follows from the masses, in a way that only MuJoCo C works
        # out. So it does that for many masses here, and compiled code interpolates.
        self._masses = np.geomspace(mass[0], mass[-1], _KNOTS if mass[0] != mass[-1] else 0)
        models = [scaled(nominal, factor, 1) for factor in self._masses]
        self._tables = {
            name: np.array([getattr(model, name) for model in models], np.float32)
            for name in (_FOLLOWS_MASS if models else ())
        }

    def draw(self, key: PRNGKeyArray) -> Scales | None:
        """None if `model` is already right for every environment."""
        if (self._low == self._high).all():
            return None
        return jax.random.uniform(key, (2,), minval=self._low, maxval=self._high)

    def overrides(self, scales: Scales | None) -> Overrides:
        """The fields that turn `model` into the one with these scales."""
        if scales is None:
            return {}

        def interpolate(table: Array) -> Array:
            columns = table.reshape(_KNOTS, -1)
            at_scale = jax.vmap(jnp.interp, (None, None, 1))(scales[0], self._masses, columns)
            return at_scale.reshape(table.shape[1:])

        friction = jnp.asarray(self._friction).at[:, 0].multiply(scales[1])
        return jax.tree.map(interpolate, self._tables) | {"geom_friction": friction}
