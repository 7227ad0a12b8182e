"""Which engine runs. Each is imported only when it is chosen."""

from __future__ import annotations

import importlib.util
import os
from typing import TYPE_CHECKING, Any

from mcpjax.errors import UsageError

if TYPE_CHECKING:
    import mujoco

    from mcpjax.physics.engine import Engine


def has_accelerator() -> bool:
    """Whether JAX computes on a GPU or TPU. Answers without loading JAX where it can."""
    plugins = any(importlib.util.find_spec(name) for name in ("jax_plugins", "libtpu"))
    if not plugins or os.environ.get("JAX_PLATFORMS") == "cpu":
        return False
    import jax

    return jax.default_backend() != "cpu"


def resolve_engine(name: str) -> str:
    """The engine that `name` stands for on this machine. `auto` may yet give way to `native`."""
    has_warp = importlib.util.find_spec("warp") is not None
    if name == "warp" and not has_warp:
        raise UsageError(
            "The warp engine needs NVIDIA Warp: pip install 'mujoco-mjx[warp]'. "
            "Or use --engine mjx or --engine native."
        )
    if name == "vector" and has_accelerator():
        raise UsageError(
            "The vector engine runs on a CPU. Set JAX_PLATFORMS=cpu, or use --engine auto."
        )
    if name != "auto":
        return name
    if not has_accelerator():
        return "vector"
    import jax

    on_nvidia = "cuda" in jax.devices()[0].client.platform_version.lower()
    return "warp" if on_nvidia and has_warp else "mjx"


def compiler_options(engine: str) -> dict[str, Any]:
    """For a program that steps this engine."""
    if has_accelerator():
        return {}
    # LLVM's higher levels take longer over these small kernels, and showed no gain.
    options: dict[str, Any] = {"xla_backend_optimization_level": 1}
    # XLA hands sums to the YNNPACK library, whose threads cost more than the thousands of small
    # sums in MJX's line search do.
    return {"xla_cpu_experimental_ynn_fusion_type": ""} if engine == "mjx" else options


def make_engine(name: str, model: mujoco.MjModel, substeps: int, max_contacts: int) -> Engine:
    """An engine whose step is `substeps` of the model's. Warp needs room for `max_contacts`."""
    name = resolve_engine(name)
    if name == "native":
        from mcpjax.physics.native import NativeEngine

        return NativeEngine(model, substeps)
    if name == "vector":
        from mcpjax.physics.vector.engine import VectorEngine

        engine = VectorEngine(model, substeps)
        engine.check()
        return engine
    from mcpjax.physics.mjx import JaxEngine, WarpEngine

    if name == "warp":
        return WarpEngine(model, substeps, max_contacts)
    return JaxEngine(model, substeps)


def caveat(engine: str, model: mujoco.MjModel | None) -> str:
    """A sentence, after a space, on the model's options that the engine has no use for."""
    if engine != "vector" or model is None:
        return ""
    from mcpjax.physics.vector.support import passed_over

    options = ", ".join(passed_over(model))
    return f" It always solves to convergence, and passes over {options}." if options else ""


def lacking(model: mujoco.MjModel) -> list[str]:
    """Why each engine that is installed cannot run the model, if it cannot."""
    from mcpjax.physics.vector.support import refusal

    reasons = [words] if (words := refusal(model)) else []
    for name in ("mjx", "warp") if importlib.util.find_spec("warp") else ("mjx",):
        try:
            make_engine(name, model, substeps=1, max_contacts=1)
        except UsageError as error:
            reasons.append(str(error))
    return reasons
