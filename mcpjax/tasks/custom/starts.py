"""A start's sensor readings, which take physics."""

from typing import Any

import jax.numpy as jnp
import mujoco
import numpy as np
from jaxtyping import Array, Float

from mcpjax.errors import UsageError
from mcpjax.physics.choice import room_remedy
from mcpjax.physics.native import silenced
from mcpjax.physics.native_pool import open_to
from mcpjax.tasks.custom.calls import ARRAYS
from mcpjax.tasks.custom.variants import Variants

POOL = 4096
"""A model with sensors draws from so many starts."""


def first_data(model: mujoco.MjModel) -> mujoco.MjData:
    data = mujoco.MjData(model)
    mujoco.mj_resetDataKeyframe(model, data, 0 if model.nkey else -1)
    return data


def read_starts(
    model: mujoco.MjModel, variants: Variants, starts: Any, owner: str
) -> Float[Array, "starts nsensordata"]:
    """Of a `CustomState` on the host, with a row for each start."""
    model = open_to(model, variants.tables)
    data, readings = first_data(model), np.zeros((POOL, model.nsensordata))
    with silenced():
        for index in np.flatnonzero(starts.blame.culprit == 0):
            for name in ARRAYS:
                setattr(data, name, getattr(starts.physics, name)[index])
            data.ctrl = starts.ctrl[index]
            if starts.applied is not None:
                data.xfrc_applied = starts.applied[index]
            if starts.variant is not None:
                variants.write(model, starts.variant[index])
            try:
                mujoco.mj_forward(model, data)
            except mujoco.FatalError as error:
                reason = str(error).strip().partition("\n")[0]
                remedy = f" {room_remedy('native')}" if "memory" in reason else ""
                raise UsageError(f"MuJoCo fails on a start of {owner}: {reason}.{remedy}") from None
            readings[index] = data.sensordata
    return jnp.asarray(readings, jnp.float32)
