"""The part of MuJoCo's integration state that few models have: clock, histories, plugins' states.

Only the native engine carries it, and as the bits of its float64 values. Rounded to float32, the
timestamps of a history would give a delay the wrong sample.
"""

import mujoco
import numpy as np
from numpy.typing import NDArray

_S = mujoco.mjtState
_ELSEWHERE = (
    *(_S.mjSTATE_QPOS, _S.mjSTATE_QVEL, _S.mjSTATE_ACT, _S.mjSTATE_WARMSTART),
    *(_S.mjSTATE_MOCAP_POS, _S.mjSTATE_MOCAP_QUAT, _S.mjSTATE_CTRL),
)
_COMPONENTS = int(_S.mjSTATE_INTEGRATION) - sum(map(int, _ELSEWHERE))


def users(model: mujoco.MjModel) -> list[str]:
    """The features of the model that need it, in words."""
    found = {
        "an actuator's delay or history (nsample)": model.actuator_history[:, 0].any(),
        "a sensor's delay, interval or history (nsample)": model.sensor_history[:, 0].any(),
        "the sensor clock": int(mujoco.mjtSensor.mjSENS_CLOCK) in model.sensor_type,
        "plugins": model.nplugin,
        "plastic springs or flexes (springyield)": model.nplastic,
    }
    return [words for words, used in found.items() if used]


def read(model: mujoco.MjModel, data: mujoco.MjData) -> NDArray[np.uint32] | None:
    """None if nothing in the model depends on it."""
    if not users(model):
        return None
    values = np.empty(mujoco.mj_stateSize(model, _COMPONENTS))
    mujoco.mj_getState(model, data, values, _COMPONENTS)
    return values.view(np.uint32)


def columns(model: mujoco.MjModel) -> NDArray[np.intp]:
    """Where it lies in the whole integration state."""
    bits = [1 << index for index in range(int(_S.mjNSTATE))]
    sizes = [mujoco.mj_stateSize(model, bit) for bit in bits]
    return np.flatnonzero(np.repeat([bit & _COMPONENTS for bit in bits], sizes))
