"""Which engine runs, and where. Each is imported only when it is chosen."""

from __future__ import annotations

import importlib.util
from typing import TYPE_CHECKING, Any

from mcpjax import hardware
from mcpjax.errors import EngineFailure, UsageError

if TYPE_CHECKING:
    import jax
    import mujoco

    from mcpjax.physics.engine import Engine

ENGINES = ("vector", "warp", "mjx", "native")


def candidates(name: str) -> list[str]:
    """The engines that `name` stands for on this machine, in the order that they are tried."""
    if name != "auto":
        return [name]
    if not hardware.has_accelerator():
        return ["vector", "native"]
    if hardware.compute_capability() is None:
        return ["mjx", "native"]
    return list(filter(is_installed, ENGINES))


def is_installed(engine: str) -> bool:
    return engine != "warp" or importlib.util.find_spec("warp") is not None


def require(engine: str) -> None:
    """Refuse an engine that cannot start on this machine, whatever the model."""
    if not is_installed(engine):
        raise EngineFailure("The warp engine needs NVIDIA Warp: pip install 'mujoco-mjx[warp]'.")
    if engine == "vector":
        from mcpjax.lanes import selftest

        if reason := selftest.switched_off() if hardware.has_accelerator() else selftest.obstacle():
            raise EngineFailure(f"The vector engine needs generated code. {reason}")
    if engine == "native" and hardware.has_accelerator():
        hardware.cpu()
    if engine not in ("vector", "warp") or not hardware.has_accelerator():
        return
    if (hardware.compute_capability() or 0) < hardware.OLDEST_CARD:
        raise EngineFailure(
            f"The {engine} engine needs a CPU, or an NVIDIA card of compute capability 7.5 or "
            f"more, and JAX is on {hardware.device().device_kind}."
        )
    if engine == "warp":
        import warp

        warp.config.log_level = warp.LOG_WARNING
        if not warp.is_cuda_available():
            raise EngineFailure(
                "The warp engine cannot use this card: Warp is built for CUDA 13, which needs "
                "NVIDIA's driver 580 or later."
            )


def device_for(engine: str) -> jax.Device:
    """For a program that does little but step this engine. MuJoCo C is called at every step."""
    return hardware.cpu() if engine == "native" else hardware.device()


def unoptimised() -> dict[str, Any]:
    """Return the compiler options for a program that takes far longer to optimise than to run."""
    import jax

    # XLA's older emitters, which JAX 0.11 lacks, make code as fast in two thirds of the time.
    older = {"xla_cpu_use_fusion_emitters": False} if jax.__version_info__ < (0, 11) else {}
    return {"xla_backend_optimization_level": 0, **older}


def compiler_options(engine: str) -> dict[str, Any]:
    """For a program that steps this engine, on the device that JAX now computes on."""
    if hardware.has_accelerator():
        return {}
    # LLVM's higher levels take longer over these small kernels, and showed no gain.
    options = unoptimised() | {"xla_backend_optimization_level": 1}
    # XLA hands sums to the YNNPACK library, whose threads cost more than the thousands of small
    # sums in MJX's line search do.
    return {"xla_cpu_experimental_ynn_fusion_type": ""} if engine == "mjx" else options


def make_engine(
    name: str,
    model: mujoco.MjModel,
    substeps: int,
    max_contacts: int,
    derived: tuple[str, ...] = (),
) -> Engine:
    """An engine whose step is `substeps` of the model's. Warp needs room for `max_contacts`.

    `derived` names the fields of `mjData` that a step is to give. The caller has already given the
    model its solver options, through `convergence`.
    """
    name = candidates(name)[0]
    require(name)
    from mcpjax.physics import native

    native.refuse_lost_state(model)
    if name == "native":
        return native.NativeEngine(model, substeps, derived)
    if name == "vector":
        from mcpjax.physics.vector.engine import VectorEngine

        return VectorEngine(model, substeps, derived=derived)
    from mcpjax.physics.mjx import JaxEngine, WarpEngine

    if name == "warp":
        return WarpEngine(model, substeps, max_contacts, derived)
    return JaxEngine(model, substeps, derived)


def caveat(engine: str, asked: mujoco.MjOption, used: mujoco.MjOption) -> str:
    """Return sentences, each after a space, on solver options that do not suit the engine.

    `asked` has the options of the task's model, and `used` those that the engine steps with.
    """
    from mcpjax.physics.convergence import MJX_LINE_SEARCH, overruled

    words = ""
    if options := ", ".join(overruled(asked, used)):
        words += f" Every engine solves the constraints to convergence, and ignores {options}."
    if engine == "mjx" and used.ls_iterations >= 50:
        words += (
            f" Its line search always takes all of the model's {used.ls_iterations} "
            f"ls_iterations, and {MJX_LINE_SEARCH} are often enough."
        )
    return words


def room_remedy(engine: str) -> str:
    """For an engine that has dropped contacts."""
    if engine == "warp":
        return "Raise the task's max_contacts."
    if engine == "vector":
        from mcpjax.physics.vector.collision.contact_list import MAX_CONTACTS

        return (
            f"The vector engine has room for {MAX_CONTACTS} contacts in each environment, and ends "
            "an episode that needs more. Let fewer geoms collide, or use --engine native."
        )
    return 'Give the model more memory, as with <size memory="100M"/>.'


def lacking(model: mujoco.MjModel) -> list[str]:
    """Why each engine that is installed cannot run the model, if it cannot."""
    from mcpjax.physics.vector.support import refusal

    reasons = [words] if (words := refusal(model, hardware.has_accelerator())) else []
    for name in filter(is_installed, ("mjx", "warp")):
        try:
            make_engine(name, model, substeps=1, max_contacts=1)
        except UsageError as error:
            reasons.append(str(error))
    return reasons
