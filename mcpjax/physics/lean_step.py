"""The result of `mjx.step` for less work, from MJX's own stages.

MJX-JAX gives the solver a row for every contact that could occur, and the solver is three quarters
of a step. Most of those rows are zero at any one time, so here it gets only the others.
"""

from typing import Any

import jax
import jax.numpy as jnp
import mujoco
from jaxtyping import Array, Bool
from mujoco import mjx

from mcpjax.physics.mjx_support import implicitfast

_EULER = int(mujoco.mjtIntegrator.mjINT_EULER)
_IMPLICITFAST = int(mujoco.mjtIntegrator.mjINT_IMPLICITFAST)
_ROW_FIELDS = ("efc_J", "efc_D", "efc_aref", "efc_frictionloss", "efc_force")
_FEWEST_ROWS = 32


def lean_step(model: Any, data: Any, sensing: Bool[Array, ""]) -> Any:
    """Without `sensing`, the sensors and the contact forces on bodies may be stale."""
    integrators = {_EULER: mjx.euler, _IMPLICITFAST: implicitfast}
    if not (integrate := integrators.get(int(model.opt.integrator))):
        return mjx.step(model, data)
    # Equalities and dry friction always act, and come first.
    lasting, rows = data._impl.ne + data._impl.nf, data._impl.nefc
    room = lasting + max(_FEWEST_ROWS, (rows - lasting) // 3)
    # The solver finds the rows of an elliptic cone or a capstan by their place.
    movable = model.opt.cone == mujoco.mjtCone.mjCONE_PYRAMIDAL and not model._impl.ncap
    if not (movable and 2 * room <= rows):
        return integrate(model, mjx.forward(model, data))
    for stage in (mjx.fwd_position, mjx.fwd_velocity, mjx.fwd_actuation, mjx.fwd_acceleration):
        data = stage(model, data)
    data = _solve(model, data, lasting, room)
    stale = data.sensordata, data._impl.cfrc_ext
    sensordata, cfrc_ext = jax.lax.cond(sensing, lambda: _sense(model, data), lambda: stale)
    data = data.tree_replace({"sensordata": sensordata, "_impl.cfrc_ext": cfrc_ext})
    return integrate(model, data)


def _solve(model: Any, data: Any, lasting: int, room: int) -> Any:
    """In `room` rows, or again in all of them if more than that act."""
    acting = (data._impl.efc_J != 0).any(axis=1).at[:lasting].set(True)
    _, kept = jax.lax.top_k(acting.astype(jnp.float32), room)
    few = {f"_impl.{name}": getattr(data._impl, name)[kept] for name in _ROW_FIELDS}
    qacc, qfrc, force = _solution(model, data.tree_replace(few | {"_impl.nefc": room}))
    solution = qacc, qfrc, jnp.zeros_like(data._impl.efc_force).at[kept].set(force)

    def in_full(carry: tuple[Array, Any]) -> tuple[Array, Any]:
        # Reading the carry keeps XLA from moving the work out of the loop.
        start = jnp.where(carry[0], data.qacc_warmstart, 0)
        return jnp.array(False), _solution(model, data.replace(qacc_warmstart=start))

    # Under vmap a `cond` would always run, and a loop runs only if some environment needs it.
    crowded = acting.sum() > room
    _, (qacc, qfrc, force) = jax.lax.while_loop(lambda x: x[0], in_full, (crowded, solution))
    return data.tree_replace({"qacc": qacc, "qfrc_constraint": qfrc, "_impl.efc_force": force})


def _solution(model: Any, data: Any) -> tuple[Array, Array, Array]:
    solved = mjx.solve(model, data)
    return solved.qacc, solved.qfrc_constraint, solved._impl.efc_force


def _sense(model: Any, data: Any) -> tuple[Array, Array]:
    for stage in (mjx.sensor_pos, mjx.sensor_vel, mjx.sensor_acc):
        data = stage(model, data)
    return data.sensordata, data._impl.cfrc_ext
