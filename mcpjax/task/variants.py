"""Models that a user's `randomize_model` draws, of which each episode takes one.

They are drawn ahead, since only MuJoCo C can work out the constants that follow from a mass.
"""

import copy
from collections.abc import Callable, Iterable
from typing import Any, Self

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from jaxtyping import Array, Int, PRNGKeyArray

from mcpjax.errors import UsageError
from mcpjax.physics.engine import Patch
from mcpjax.physics.native import silenced
from mcpjax.task.environment import Pool
from mcpjax.task.ineffective import ineffective_draws
from mcpjax.task.model import Simulated

COUNT = 1024
_SOME = 0.01
_NEVER_NEGATIVE = """body_mass body_inertia dof_armature dof_damping dof_frictionloss geom_friction
    pair_friction""".split()  # noqa: SIM905
CHANGEABLE = (
    *_NEVER_NEGATIVE,
    *("body_ipos", "jnt_stiffness", "actuator_gainprm", "actuator_biasprm", "actuator_gear"),
    *("actuator_forcerange", "jnt_actfrcrange", "qpos0", "geom_solref", "pair_solref"),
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
    def __init__(
        self,
        nominal: mujoco.MjModel,
        randomize: Randomize | None,
        method: str,
        pool: Pool,
    ) -> None:
        self._nominal, self._method = nominal, method
        self.tables: dict[str, tuple[tuple[int, ...], Any]] = {}
        """By field: the flat places that vary, and a row of their values for each variant."""
        if randomize:
            for name, rows in self._draw(randomize, pool).items():
                places = np.flatnonzero((rows != getattr(nominal, name).ravel()).any(axis=0))
                if places.size:
                    self.tables[name] = tuple(places.tolist()), np.float32(rows[:, places])
        if self.tables:
            self._check_values()

    def of_simulated(self, simulated: Simulated) -> Self:
        """Return the same variants for the engine's model, which has only some of the geoms."""
        variants = copy.copy(self)
        variants.tables = dict(self.tables)
        own = {geom: index for index, geom in enumerate(simulated.geoms)}
        for name in (name for name in self.tables if name.startswith("geom_")):
            (places, rows), width = variants.tables.pop(name), getattr(self._nominal, name).shape[1]
            if kept := [i for i, place in enumerate(places) if place // width in own]:
                moved = tuple(width * own[places[i] // width] + places[i] % width for i in kept)
                variants.tables[name] = moved, rows[:, kept]
        return variants

    def make_room_in(self, model: mujoco.MjModel) -> None:
        """Change an engine's model in place, since an engine may omit a force that it lacks."""
        for name in self.tables.keys() & {"dof_frictionloss", "dof_damping", "jnt_stiffness"}:
            # The draws replace these values. Every pool has the same ones, and so shares a kernel.
            places, field = list(self.tables[name][0]), getattr(model, name)
            field.flat[places] = np.where(field.flat[places], field.flat[places], _SOME)

    def draw(self, key: PRNGKeyArray) -> Int[Array, ""] | None:
        return jax.random.randint(key, (), 0, COUNT) if self.tables else None

    def overrides(self, variant: Int[Array, ""] | None) -> dict[str, Patch]:
        return {k: Patch(jnp.asarray(x)[variant], places) for k, (places, x) in self.tables.items()}

    def write(self, model: mujoco.MjModel, variant: int) -> None:
        for name, (places, rows) in self.tables.items():
            getattr(model, name).flat[list(places)] = rows[variant]

    def _draw(self, randomize: Randomize, pool: Pool) -> dict[str, Any]:
        nominal, model = self._nominal, copy.copy(self._nominal)
        random, draws = np.random.default_rng(pool.value), []
        for _ in range(COUNT):
            result = randomize(model, random)
            if result is not None and result is not model:
                raise UsageError(
                    f"{self._method} must change its model in place, and return nothing."
                )
            draws.append({name: getattr(model, name).copy() for name in CHANGEABLE})
            for name in CHANGEABLE:
                getattr(model, name)[:] = getattr(nominal, name)
        if others := list(_differing(nominal, model)):
            raise UsageError(
                f"{self._method} changes {', '.join(others)}. It may change only "
                f"{', '.join(sorted(CHANGEABLE))}."
            )
        rows = {name: np.array([draw[name] for draw in draws]) for name in CHANGEABLE}
        if all((x == getattr(nominal, name)).all() for name, x in rows.items()):
            return {}
        data = mujoco.MjData(nominal)
        for draw in draws:
            for name, values in draw.items():
                getattr(model, name)[:] = values
            self._settle(model, data)
            draw |= {name: getattr(model, name).flatten() for name in (*CHANGEABLE, *_FOLLOWING)}
        return {name: np.array([draw[name] for draw in draws]) for name in draws[0]}

    def _settle(self, model: mujoco.MjModel, data: mujoco.MjData) -> None:
        try:
            with silenced():
                mujoco.mj_setConst(model, data)
        except mujoco.FatalError as error:
            raise UsageError(
                f"{self._method} produces a model that MuJoCo rejects: {error}"
            ) from None

    def _check_values(self) -> None:
        for name, (_, rows) in self.tables.items():
            if not np.isfinite(rows).all() or (name in _NEVER_NEGATIVE and rows.min() < 0):
                raise UsageError(f"{self._method} makes {name} negative, infinite or NaN.")
        if problem := next(ineffective_draws(self._nominal, self.tables), None):
            raise UsageError(f"{self._method} changes {problem}.")
        muscles = self._nominal.actuator_gaintype == int(mujoco.mjtGain.mjGAIN_MUSCLE)
        if (
            "dof_invweight0" in self.tables
            and (self._nominal.actuator_gainprm[muscles, 2] < 0).any()
        ):
            raise UsageError(
                f"{self._method} changes masses, from which MuJoCo derives a muscle's force. Set "
                "the force of each muscle in the MJCF."
            )


def _differing(nominal: mujoco.MjModel, model: mujoco.MjModel) -> Iterable[str]:
    for prefix, ours, theirs in (("", nominal, model), ("opt.", nominal.opt, model.opt)):
        for name in dir(ours):
            x = getattr(ours, name)
            numeric = name[0] != "_" and isinstance(x, np.ndarray | int | float)
            if numeric and not np.array_equal(x, getattr(theirs, name), equal_nan=True):
                yield prefix + name
