"""The sensor readings of a task's starts, which MuJoCo C works out before training."""

from collections.abc import Sequence
from typing import Any

import mujoco
import numpy as np

from mcpjax.errors import UsageError
from mcpjax.physics.choice import room_remedy
from mcpjax.physics.native import silenced
from mcpjax.physics.native_pool import open_to
from mcpjax.task.derived import ARRAYS, Fields, first_data
from mcpjax.task.variants import Variants

STARTS = 4096
"""A task that reads sensors draws its episodes from so many starts."""


def read_starts(
    model: mujoco.MjModel, variants: Variants, starts: Any, fields: Sequence[str], owner: str
) -> tuple[Any, Fields]:
    """Return the sensors and the named fields of `mjData`, for a batch of starts."""
    model = open_to(model, variants.tables)
    data = first_data(model)
    found = {
        x: np.zeros((STARTS, *getattr(data, x).shape), np.float32) for x in ("sensordata", *fields)
    }
    given = starts.physics._asdict() | {"ctrl": starts.ctrl, "xfrc_applied": starts.applied}
    names = [x for x in (*ARRAYS, "ctrl", "xfrc_applied") if given[x] is not None and given[x].size]
    inputs = [(getattr(data, name), given[name]) for name in names]
    outputs = [(getattr(data, name), rows) for name, rows in found.items()]
    with silenced():
        for index in np.flatnonzero(starts.blame.culprit == 0):
            for field, rows in inputs:
                field[:] = rows[index]
            if starts.variant is not None:
                variants.write(model, starts.variant[index])
            try:
                mujoco.mj_forward(model, data)
            except mujoco.FatalError as error:
                reason = str(error).strip().partition("\n")[0]
                remedy = f" {room_remedy('native')}" if "memory" in reason else ""
                raise UsageError(
                    f"MuJoCo fails on a start state of {owner}: {reason}.{remedy}"
                ) from None
            for field, rows in outputs:
                rows[index] = field
    return found.pop("sensordata"), found
