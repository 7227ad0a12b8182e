"""The check of an engine against MuJoCo C, on the very step that a task trains with."""

import functools
import math
import operator
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import mujoco
import numpy as np
from numpy.typing import NDArray

from mcpjax import hardware
from mcpjax.errors import EngineFailure
from mcpjax.lanes import compiler
from mcpjax.physics import convergence
from mcpjax.physics.agreement import errors
from mcpjax.physics.choice import compiler_options, room_remedy
from mcpjax.physics.engine import FIELDS, Engine, Inputs, Physics, SensorData
from mcpjax.physics.model_info import name_of
from mcpjax.physics.native import NativeEngine
from mcpjax.physics.replay import Mask, Replay, Results

STEPS = 256
MOST_WRONG = 0.05
"""The share of the steps that may differ with no excuse. A few replays miss some chaotic steps."""
_LONGEST_GAP = 20
"""The most physics steps from one sampled step to the next, which bounds the time of a check."""


class Tolerances(NamedTuple):
    positions: float
    """In metres and radians."""
    others: float
    """Of velocities, sensors and derived fields, relative to their largest entry if over 1."""


TIGHT = Tolerances(1e-3, 1e-2)
OF_MJX = Tolerances(3e-3, 0.2)
"""MJX has collision functions of its own, which pick other contact points on boxes and meshes."""


class Sample(NamedTuple):
    """Control steps of MuJoCo C."""

    inputs: Inputs
    expected: Results
    seconds: float
    """That one thread took for them."""


class Check:
    """The engine's step is compiled once, for a batch of `STEPS`."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._model = engine, convergence.converged(engine.model)
        self._replay = Replay(self._model, engine.substeps, engine.derived)
        self._step = jax.jit(jax.vmap(engine.step), compiler_options=compiler_options(engine.name))

    def sample(
        self, starts: Inputs, ctrl_range: NDArray[np.float64] | None = None, duration: float = 0.0
    ) -> Sample:
        """Step MuJoCo C on from the starts, with random controls, until there are `STEPS` steps.

        A start that has controls of its own takes its first step with those. The steps from each
        start are spread over at least `duration` seconds, so that a robot has time to land or fall.
        """
        model, random, steps = self._model, np.random.default_rng(0), list[Any]()
        if ctrl_range is None:
            limited = model.actuator_ctrllimited[:, None]
            ctrl_range = np.where(limited, model.actuator_ctrlrange, [[-1, 1]])
        chosen = random.permutation(len(starts.physics.qpos))[:STEPS]
        inputs, rounds, seconds = _rows(starts, chosen), math.ceil(STEPS / len(chosen)), 0.0
        gap = min(round(duration / rounds / model.opt.timestep), _LONGEST_GAP)
        skip = Replay(model, gap - self._engine.substeps) if gap > self._engine.substeps else None
        for _ in range(rounds):
            if steps or inputs.ctrl is None:
                ctrl = random.uniform(ctrl_range[:, 0], ctrl_range[:, 1], (len(chosen), model.nu))
                inputs = inputs._replace(ctrl=np.float32(ctrl))
            began = time.thread_time()
            steps.append((inputs, after := self._replay.step(inputs)))
            seconds += time.thread_time() - began
            inputs = _moved_on(inputs, after)
            inputs = _moved_on(inputs, skip.step(inputs)) if skip else inputs
        inputs, expected = jax.tree.map(lambda *x: np.concatenate(x)[:STEPS], *steps)
        return Sample(inputs, expected, seconds)

    def fault(self, sample: Sample) -> str:
        """Say where the engine disagrees with MuJoCo C. The answer is empty if it agrees."""
        return self.fault_of(sample, *jax.device_get(self._step(*sample.inputs)))

    def fault_in_child(self, sample: Sample) -> str:
        """As `fault`, but in a child process, and only for a CUDA kernel that is new on this card.

        Call this first, so that a kernel that crashes never runs in the process that trains.
        """
        if self._engine.name != "vector" or not hardware.has_accelerator():
            return ""
        from mcpjax.physics.isolated import step_in_child

        def passed() -> bytes:
            results = step_in_child(self._engine, sample.inputs)
            if fault := results and self.fault_of(sample, *results):
                raise EngineFailure(fault)
            return b""

        device, program = hardware.device(), self._step.lower(*sample.inputs).as_text()
        trial = device.device_kind, device.client.platform_version, program
        try:
            compiler.cached(f"passed-{compiler.digest(repr(trial))}", passed)
        except EngineFailure as error:
            return str(error)
        return ""

    def fault_of(self, sample: Sample, after: Physics, readings: SensorData) -> str:
        """As `fault`, for results that the engine has already given."""
        engine = self._engine
        tolerances = OF_MJX if engine.name in ("mjx", "warp") else TIGHT
        differs = functools.partial(_differs, self._model, tolerances)
        found = after._asdict() | readings.derived | {"sensordata": readings.sensordata}
        wrong = self._replay.unexcused(sample.inputs, found, sample.expected, differs)
        # These two follow from settings of the user's, and training counts and reports them.
        allowed = readings.overflowed & (engine.name == "warp")
        if convergence.is_capped(convergence.options_in_force(engine.name, engine.model)):
            allowed |= readings.unconverged
        failing = {k: x & ~allowed for k, x in wrong.items() if np.mean(x & ~allowed) > MOST_WRONG}
        if not failing:
            return ""
        steps, cause = np.any(list(failing.values()), axis=0), ""
        if readings.overflowed[steps].mean() > 0.5:
            cause = f" {room_remedy(engine.name)}"
        elif readings.unconverged[steps].mean() > 0.5:
            cause = " Its constraint solver does not converge in most of those steps."
        return (
            f"The {engine.name} engine does not agree with MuJoCo C on this model: "
            f"{steps.sum()} of {len(steps)} steps differ, in {', '.join(list(failing)[:3])}.{cause}"
        )

    def slowdown(self, sample: Sample) -> float:
        """Return the engine's time for the sample over the native engine's, or 0 if that is small.

        The native engine is only timed when the time that the sample took leaves a doubt.
        """
        engine, inputs = self._engine, jax.device_put(sample.inputs)
        own = min(_seconds(self._step, inputs) for _ in range(3))
        if own < sample.seconds / hardware.usable_cores() / 2:
            return 0.0
        native = jax.jit(jax.vmap(NativeEngine(self._model, engine.substeps, engine.derived).step))
        # The best of several turns each is little affected by other work on the machine.
        turns = [[_seconds(step, inputs) for step in (self._step, native)] for _ in range(4)]
        return float(operator.truediv(*np.min(turns, axis=0)))


def _differs(
    model: mujoco.MjModel, most: Tolerances, found: Results, expected: Results
) -> dict[str, Mask]:
    def beyond(field: str, columns: slice = slice(None)) -> Mask:
        return ~(errors(found[field][:, columns], expected[field][:, columns]) <= most.others)

    # The relative part is for coordinates far from the origin, which float32 rounds coarsely.
    close: Any = np.isclose(found["qpos"], expected["qpos"], rtol=1e-5, atol=most.positions)
    differing: dict[str, Any] = {
        "the positions": ~close.all(axis=1),
        "the velocities": beyond("qvel"),
        "the activations": ~(errors(found["act"], expected["act"]) <= most.positions),
    }
    for index, (first, size) in enumerate(zip(model.sensor_adr, model.sensor_dim, strict=True)):
        name = name_of(model, "sensor", index) or f"number {index}"
        differing[f"the sensor {name}"] = beyond("sensordata", slice(first, first + size))
    derived = sorted(expected.keys() - {*FIELDS, "sensordata"})
    return differing | {name: beyond(name) for name in derived}


def _moved_on(inputs: Inputs, after: Results) -> Inputs:
    """Take the state from `after`. A step that blew up keeps its old state."""
    fields: dict[str, Any] = {
        name: np.array(np.where(np.isnan(after[name]), before, after[name]), np.float32)
        for name, before in zip(FIELDS, inputs.physics, strict=False)
    }
    return inputs._replace(physics=inputs.physics._replace(**fields))


def _rows(inputs: Inputs, rows: NDArray[np.intp]) -> Inputs:
    return Inputs(*jax.tree.map(lambda x: np.asarray(x)[rows], inputs))


def _seconds(step: Callable[..., Any], inputs: Inputs) -> float:
    began = time.perf_counter()
    jax.block_until_ready(step(*inputs))
    return time.perf_counter() - began
