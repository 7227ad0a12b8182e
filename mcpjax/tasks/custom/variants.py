"""Models that a user's `randomize_model` draws, of which each episode takes one.

They are drawn ahead, since only MuJoCo C can work out the constants that follow from a mass.
"""

import copy
from collections.abc import Callable, Iterable
from typing import Any

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from jaxtyping import Array, Int, PRNGKeyArray

from mcpjax.errors import UsageError
from mcpjax.physics.engine import Patch
from mcpjax.physics.native import silenced
from mcpjax.physics.vector.collision_pairs import sliding_frictions
from mcpjax.physics.vector.model import Model

COUNT = 1024
_NEVER_NEGATIVE = """body_mass body_inertia dof_armature dof_damping dof_frictionloss geom_friction
    pair_friction""".split()  # noqa: SIM905
CHANGEABLE = (
    *_NEVER_NEGATIVE,
    *("body_ipos", "jnt_stiffness", "actuator_gainprm", "actuator_biasprm", "actuator_gear"),
)
_FOLLOWING = (
    "body_subtreemass",
    "body_invweight0",
    "dof_invweight0",
    "dof_M0",
    "tendon_invweight0",
)
Randomize = Callable[[mujoco.MjModel, np.random.Generator], Any]


class Variants:
    def __init__(self, nominal: mujoco.MjModel, randomize: Randomize | None, method: str) -> None:
        self._nominal, self._method = nominal, method
        self.model = nominal
        """The one for an engine to be made of."""
        self.tables: dict[str, tuple[tuple[int, ...], Any]] = {}
        """By field: the flat places that vary, and a row of their values for each variant."""
        if randomize:
            for name, rows in self._draw(randomize).items():
                places = np.flatnonzero((rows != getattr(nominal, name).ravel()).any(axis=0))
                if places.size:
                    self.tables[name] = tuple(places.tolist()), np.float32(rows[:, places])
        if self.tables:
            self._check_values()
            self.model = self._for_all()

    def draw(self, key: PRNGKeyArray) -> Int[Array, ""] | None:
        return (
            jax.random.randint(jax.random.fold_in(key, 2**31), (), 0, COUNT)
            if self.tables
            else None
        )

    def overrides(self, variant: Int[Array, ""] | None) -> dict[str, Patch]:
        return {k: Patch(jnp.asarray(x)[variant], places) for k, (places, x) in self.tables.items()}

    def write(self, model: mujoco.MjModel, variant: int) -> None:
        for name, (places, rows) in self.tables.items():
            getattr(model, name).flat[list(places)] = rows[variant]

    def _draw(self, randomize: Randomize) -> dict[str, Any]:
        nominal, model, settled = self._nominal, *(copy.copy(self._nominal) for _ in range(2))
        random, data = np.random.default_rng(0), mujoco.MjData(nominal)
        rows: dict[str, list[Any]] = {name: [] for name in (*CHANGEABLE, *_FOLLOWING)}
        for _ in range(COUNT):
            result = randomize(model, random)
            if result is not None and result is not model:
                raise UsageError(
                    f"{self._method} must change its model in place, and return nothing."
                )
            for name in CHANGEABLE:
                getattr(settled, name)[:] = getattr(model, name)
                getattr(model, name)[:] = getattr(nominal, name)
            self._settle(settled, data)
            for name, drawn in rows.items():
                drawn.append(getattr(settled, name).flatten())
        if others := list(_differing(nominal, model)):
            raise UsageError(
                f"{self._method} changes {', '.join(others)}. It may change only "
                f"{', '.join(sorted(CHANGEABLE))}."
            )
        return {name: np.array(drawn) for name, drawn in rows.items()}

    def _settle(self, model: mujoco.MjModel, data: mujoco.MjData) -> None:
        try:
            with silenced():
                mujoco.mj_setConst(model, data)
        except mujoco.FatalError as error:
            raise UsageError(f"{self._method} draws a model that MuJoCo refuses: {error}") from None

    def _check_values(self) -> None:
        for name, (_, rows) in self.tables.items():
            if not np.isfinite(rows).all() or (name in _NEVER_NEGATIVE and rows.min() < 0):
                raise UsageError(f"{self._method} makes {name} negative, infinite or NaN.")
        if "geom_friction" in self.tables and self._friction_is_overruled():
            raise UsageError(
                f"{self._method} changes geom_friction to no effect. A contact takes it from the "
                "geom of higher priority, or else the larger of the two, so change it for both."
            )
        muscles = self._nominal.actuator_gaintype == int(mujoco.mjtGain.mjGAIN_MUSCLE)
        if (
            "dof_invweight0" in self.tables
            and (self._nominal.actuator_gainprm[muscles, 2] < 0).any()
        ):
            raise UsageError(
                f"{self._method} changes masses, from which a muscle's force follows. "
                "Give each muscle a force."
            )

    def _friction_is_overruled(self) -> bool:
        """Whether only sliding friction varies, and every pair of geoms has what it had."""
        model, seen = copy.copy(self._nominal), []
        if model.nflex or any(place % 3 for place in self.tables["geom_friction"][0]):
            return False
        rows = self.tables["geom_friction"][1]
        for variant in (None, *np.unique([rows.argmin(axis=0), rows.argmax(axis=0)])):
            if variant is not None:
                self.write(model, variant)
            seen.append(sliding_frictions(Model(model, {})))
            if not np.allclose(seen[-1], seen[0]):
                return False
        return True

    def _for_all(self) -> mujoco.MjModel:
        """An engine may leave out a kind of force that its model has none of."""
        model = copy.copy(self._nominal)
        for name in self.tables.keys() & {"dof_frictionloss", "dof_damping", "jnt_stiffness"}:
            places, rows = self.tables[name]
            getattr(model, name).flat[list(places)] = rows.max(axis=0)
        return model


def _differing(nominal: mujoco.MjModel, model: mujoco.MjModel) -> Iterable[str]:
    for prefix, ours, theirs in (("", nominal, model), ("opt.", nominal.opt, model.opt)):
        for name in dir(ours):
            x = getattr(ours, name)
            numeric = name[0] != "_" and isinstance(x, np.ndarray | int | float)
            if numeric and not np.array_equal(x, getattr(theirs, name), equal_nan=True):
                yield prefix + name
