"""MuJoCo C's own result for steps that an engine has taken, and which differences it excuses.

Some steps are chaotic: a contact begins one substep sooner or later, depending on the last bit of
the state. No float32 engine can match MuJoCo C on such a step, so it is not held against one.
"""

import operator
from collections.abc import Callable
from typing import Any

import jax
import mujoco
import numpy as np
from numpy.typing import NDArray

from mcpjax.physics.engine import APPLIED, FIELDS, Inputs, Patch
from mcpjax.physics.native import silenced
from mcpjax.physics.native_pool import UNSTABLE, open_to

REPLAYS = 8
"""The most times that a step is replayed with a rounded input, in search of an excuse."""

Results = dict[str, Any]
"""Fields of `mjData` after a control step, by name, with a row for each step."""
Mask = NDArray[np.bool_]
Differs = Callable[[Results, Results], dict[str, Mask]]
"""Given found and expected results, it says for each field which steps are out of tolerance."""


class Replay:
    """Steps MuJoCo C in float64, on the host. The inputs have a row for each step."""

    def __init__(self, model: mujoco.MjModel, substeps: int, derived: tuple[str, ...] = ()) -> None:
        self._model, self._substeps, self._derived = model, substeps, derived
        self._data = mujoco.MjData(model)

    def step(self, inputs: Inputs) -> Results:
        """Return the state, the sensors and the derived fields. A step that blew up gives NaN."""
        varied = inputs.overrides.keys() - {APPLIED}
        model = open_to(self._model, varied) if varied else self._model
        with silenced():
            rows = [self._step_row(model, inputs, row) for row in range(len(inputs.ctrl))]
        return {name: np.array([row[name] for row in rows]) for name in rows[0]}

    def unexcused(
        self, inputs: Inputs, found: Results, expected: Results, differs: Differs
    ) -> dict[str, Mask]:
        """For each field, return the steps that differ although MuJoCo C is stable there.

        A step is excused only if MuJoCo C blows up, or if its own result leaves the tolerance when
        each number of its input moves by one float32 rounding.
        """
        sound, random = np.isfinite(expected["qpos"]).all(axis=1), np.random.default_rng(0)
        wrong = {name: steps & sound for name, steps in differs(found, expected).items()}
        for _ in range(REPLAYS):
            if not (rows := np.flatnonzero(np.any(list(wrong.values()), axis=0))).size:
                break
            given, usual = jax.tree.map(operator.itemgetter(rows), (inputs, expected))
            for name, changed in differs(self.step(_rounded(given, random)), usual).items():
                wrong[name][rows[changed]] = False
        return wrong

    def _step_row(self, model: mujoco.MjModel, inputs: Inputs, row: int) -> Results:
        data = self._data
        mujoco.mj_resetData(model, data)
        for name in FIELDS:
            setattr(data, name, getattr(inputs.physics, name)[row])
        data.ctrl = inputs.ctrl[row]
        for name, given in inputs.overrides.items():
            field = getattr(data if name == APPLIED else model, name)
            if isinstance(given, Patch):
                field.flat[list(given.places)] = given.values[row]
            else:
                field[:] = given[row]
        try:
            mujoco.mj_step(model, data, self._substeps)
            if "cfrc_ext" in self._derived:
                mujoco.mj_rnePostConstraint(model, data)
            blew_up = data.warning.number[UNSTABLE].any()
        except mujoco.FatalError:
            blew_up = True
        names = (*FIELDS, "sensordata", *self._derived)
        return {name: getattr(data, name) * (np.nan if blew_up else 1) for name in names}


def _rounded(inputs: Inputs, random: np.random.Generator) -> Inputs:
    """Move each number of the state and the controls to the float32 above or below it."""

    def moved(x: Any) -> Any:
        return np.nextafter(np.float32(x), np.float32(random.choice([-np.inf, np.inf], x.shape)))

    physics, ctrl = jax.tree.map(moved, (inputs.physics, inputs.ctrl))
    return inputs._replace(physics=physics, ctrl=ctrl)
