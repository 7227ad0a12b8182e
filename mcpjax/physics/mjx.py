"""MuJoCo on the accelerator: MJX written in JAX, and MJX backed by NVIDIA Warp."""

import contextlib
import io
from typing import Any

import jax
import jax.numpy as jnp
import mujoco
from jax.custom_batching import custom_vmap
from jaxtyping import Array, Bool, Float

from mcpjax.errors import EngineFailure
from mcpjax.physics.engine import (
    APPLIED,
    FIELDS,
    Engine,
    Overrides,
    Physics,
    SensorData,
    has_bad_control,
    is_unstable,
    over_substeps,
    whole_fields,
)
from mcpjax.physics.mjx_support import unsupported

# Without Warp, importing MJX prints two lines about it.
with contextlib.redirect_stdout(io.StringIO()):
    from mujoco import mjx
    from mujoco.mjx._src import collision_driver

    from mcpjax.physics.lean_step import lean_step
    from mcpjax.physics.mjx_support import friction_along_capsules

_G = mujoco.mjtGeom
_CURVED = _G.mjGEOM_CYLINDER, _G.mjGEOM_ELLIPSOID
_RESIDUAL = 1e-2
"""The share of the forces that a converged float32 solve may leave unbalanced."""


class JaxEngine:
    """Runs wherever JAX does. It has room for every possible contact, so it never overflows."""

    name = "mjx"

    def __init__(self, model: mujoco.MjModel, substeps: int, derived: tuple[str, ...] = ()) -> None:
        # Float32 cannot meet MuJoCo's usual tolerance. Warp raises it to the same.
        tolerance = jnp.float32(max(model.opt.tolerance, 1e-6))
        self._on_device = _put(model, "jax").tree_replace({"opt.tolerance": tolerance})
        try:
            self._blank = mjx.make_data(model, impl="jax")
        except NotImplementedError as error:
            raise EngineFailure(f"The mjx engine cannot run this model: {error}") from None
        self.model, self.substeps, self.derived = model, substeps, derived

    def step(
        self, physics: Physics, ctrl: Float[Array, " nu"], overrides: Overrides | None = None
    ) -> tuple[Physics, SensorData]:
        own = whole_fields(self.model, overrides)
        model, blank = _overridden(self._on_device, self._blank, own)

        def substep(physics: Physics, last: Array) -> tuple[Physics, SensorData]:
            data = lean_step(model, _with(blank, physics, ctrl), last)
            if "cfrc_ext" in self.derived:
                data = jax.lax.cond(last, lambda: mjx.rne_postconstraint(model, data), lambda: data)
            return _read(self, data, physics, ctrl, jnp.array(False), _unbalanced(model, data))

        last = jnp.arange(self.substeps) == self.substeps - 1
        # TF32, the default on recent NVIDIA cards, is too coarse for the solver.
        with jax.default_matmul_precision("highest"), friction_along_capsules():
            physics, readings = jax.lax.scan(substep, physics, last)
        return physics, over_substeps(readings)


class WarpEngine:
    """For an NVIDIA GPU. It also runs on a CPU, slowly."""

    name = "warp"

    def __init__(
        self, model: mujoco.MjModel, substeps: int, max_contacts: int, derived: tuple[str, ...] = ()
    ) -> None:
        import warp
        from mujoco.mjx.third_party.mujoco_warp._src.types import OverflowType as Full

        warp.config.log_level = warp.LOG_WARNING
        on_device = _put(model, "warp")
        self._on_device = on_device.tree_replace({"opt._impl.warn_overflow": 0})
        if "cfrc_ext" in derived:
            self._on_device = self._on_device.tree_replace(
                {"_impl.sensor_rne_postconstraint": True}
            )
        self.model, self.substeps, self.derived = model, substeps, derived
        self._max_contacts = max_contacts
        self._iterations_bit = int(Full.ITERATIONS)
        # A line search may use all of its iterations, and a blow-up is seen in the state.
        self._capacity_bits = int(Full.ALL & ~(Full.ITERATIONS | Full.LS_ITERATIONS | Full.BADQACC))
        # Warp's contact buffer is shared by the whole batch, so it must know the batch's size.
        self._step_rows = custom_vmap(self._step_batch)
        self._step_rows.def_vmap(self._merge_axes)

    def step(
        self, physics: Physics, ctrl: Float[Array, " nu"], overrides: Overrides | None = None
    ) -> tuple[Physics, SensorData]:
        one_row = jax.tree.map(
            lambda x: x[None], (physics, ctrl, whole_fields(self.model, overrides))
        )
        return jax.tree.map(lambda x: x[0], self._step_rows(*one_row))

    def _merge_axes(self, size: int, batched: list[Any], *args: Any) -> tuple[Any, Any]:
        """Fold an enclosing `vmap` into the rows."""

        def merge(is_batched: bool, x: Array) -> Array:
            x = x if is_batched else jnp.broadcast_to(x, (size, *x.shape))
            return x.reshape(size * x.shape[1], *x.shape[2:])

        outputs = self._step_rows(*jax.tree.map(merge, tuple(batched), args))
        outputs = jax.tree.map(lambda x: x.reshape(size, len(x) // size, *x.shape[1:]), outputs)
        return outputs, jax.tree.map(lambda _: True, outputs)

    def _step_batch(
        self, physics: Physics, ctrl: Float[Array, "rows nu"], overrides: Overrides
    ) -> tuple[Physics, SensorData]:
        with jax.ensure_compile_time_eval():
            blank = mjx.make_data(
                self.model,
                impl="warp",
                naconmax=len(ctrl) * self._max_contacts,
                njmax=_most_rows(self.model, self._max_contacts),
            )
        # On the first device, it would tie the program to that one.
        blank = jax.device_get(blank)

        def step_one(physics: Physics, ctrl: Array, own: Overrides) -> tuple[Physics, SensorData]:
            model, start = _overridden(self._on_device, blank, own)

            def substep(physics: Physics, _: None) -> tuple[Physics, SensorData]:
                data = mjx.step(model, _with(start, physics, ctrl))
                overflowed = jnp.any(data._impl.overflow & self._capacity_bits)
                unconverged = jnp.any(data._impl.overflow & self._iterations_bit)
                return _read(self, data, physics, ctrl, overflowed, unconverged)

            physics, readings = jax.lax.scan(substep, physics, length=self.substeps)
            return physics, over_substeps(readings)

        return jax.vmap(step_one)(physics, ctrl, overrides)


def _most_rows(model: mujoco.MjModel, contacts: int) -> int:
    """Of constraints. A pyramidal contact takes more than an elliptic one, and a weld six."""
    condim = max(model.geom_condim.max(initial=1), model.pair_dim.max(initial=1))
    rubbing = (model.dof_frictionloss > 0).sum() + (model.tendon_frictionloss > 0).sum()
    limits = model.njnt + model.ntendon
    return int(contacts * max(2 * (condim - 1), 1) + limits + rubbing + 6 * model.neq)


def _put(model: mujoco.MjModel, impl: str) -> Any:
    name = "mjx" if impl == "jax" else impl
    if lacking := ", ".join(unsupported(model, name)):
        raise EngineFailure(f"The {name} engine does not support {lacking}.")
    if impl == "jax" and (pairs := _pairs_without_collision(model)):
        more = f", and {len(pairs) - 3} more" if len(pairs) > 3 else ""
        raise EngineFailure(
            f"The mjx engine cannot collide these geoms: {', '.join(pairs[:3])}{more}. Other "
            "shapes may work. You can also change their contype so that they do not collide."
        )
    if impl == "warp" and (shapes := _wrong_on_height_fields(model)):
        raise EngineFailure(f"The warp engine does not support {shapes} on a height field.")
    try:
        return mjx.put_model(model, impl=impl)
    except NotImplementedError as error:
        reason = str(error).rstrip(".")
        raise EngineFailure(f"The {name} engine cannot run this model: {reason}.") from None


def _wrong_on_height_fields(model: mujoco.MjModel) -> str:
    """Only a sphere's and an ellipsoid's contacts with one are near to MuJoCo's."""
    if not model.nhfield:
        return ""
    pairs = [model.geom_type[[a, b]] for a, b, _ in collision_driver.geom_pairs(model)]
    kinds = {_G(max(pair)) for pair in pairs if min(pair) == int(_G.mjGEOM_HFIELD)}
    wrong = kinds - {_G.mjGEOM_SPHERE, _G.mjGEOM_ELLIPSOID}
    return " or ".join(sorted(f"a {x.name.removeprefix('mjGEOM_').lower()}" for x in wrong))


def _pairs_without_collision(model: mujoco.MjModel) -> list[str]:
    def named(index: int) -> str:
        geom = model.geom(index)
        shape = mujoco.mjtGeom(geom.type[0]).name.removeprefix("mjGEOM_").lower()
        body = model.body(geom.bodyid[0]).name
        return f"{shape} " + (f"'{geom.name}'" if geom.name else f"{index} of body '{body}'")

    def agrees(*kinds: int) -> bool:
        """Its contacts with a cylinder or an ellipsoid are far from MuJoCo's, but on a plane."""
        approximate = set(kinds) & set(map(int, _CURVED)) and int(_G.mjGEOM_PLANE) not in kinds
        return collision_driver.has_collision_fn(*kinds) and not approximate

    return [
        f"{named(first)} with {named(second)}"
        for first, second, _ in collision_driver.geom_pairs(model)
        if not agrees(*model.geom_type[[first, second]])
    ]


def _overridden(model: Any, data: Any, overrides: Overrides) -> tuple[Any, Any]:
    data = data.replace(**{name: x for name, x in overrides.items() if name == APPLIED})
    return model.tree_replace({name: x for name, x in overrides.items() if name != APPLIED}), data


def _with(data: Any, physics: Physics, ctrl: Array) -> Any:
    return data.replace(**{name: getattr(physics, name) for name in FIELDS}, ctrl=ctrl)


def _unbalanced(model: Any, data: Any) -> Bool[Array, ""]:
    """Whether the last solve left M qacc = qfrc_smooth + qfrc_constraint unmet.

    MJX-JAX does not report its solver's iterations, so this residual stands in for them.
    """
    forces = mjx.mul_m(model, data, data.qacc_warmstart), -data.qfrc_smooth, -data.qfrc_constraint
    sizes = jnp.linalg.norm(jnp.stack([sum(forces), *forces]), axis=1)
    return sizes[0] > _RESIDUAL * sizes[1:].max()


def _read(
    engine: Engine,
    data: Any,
    before: Physics,
    ctrl: Array,
    overflowed: Bool[Array, ""],
    unconverged: Bool[Array, ""],
) -> tuple[Physics, SensorData]:
    after = Physics(*(getattr(data, name) for name in FIELDS))
    diverged = is_unstable(before) | is_unstable(after) | has_bad_control(engine.model, ctrl)
    fields = {
        name: getattr(data._impl if hasattr(data._impl, name) else data, name)
        for name in engine.derived
    }
    flags = diverged, overflowed, unconverged
    return after, SensorData(data.sensordata, data._impl.cfrc_ext, *flags, fields)
