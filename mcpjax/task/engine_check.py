"""A task's engine beside MuJoCo C: on the task's starts, and on the states that training visits."""

import functools
from typing import Any, NamedTuple

import jax

from mcpjax import hardware
from mcpjax.errors import EngineFailure
from mcpjax.physics.check import Check
from mcpjax.physics.choice import unoptimised
from mcpjax.physics.model_info import model_digest
from mcpjax.task.environment import Environment
from mcpjax.waits import waiting

EPISODES, SECONDS = 8, 1.0
"""The check before training plays so many episodes, each for about that long."""


class _Verdict(NamedTuple):
    fault: str
    slowdown: float


_VERDICTS: dict[object, _Verdict] = {}
"""Training, evaluation and each stage of a recipe build their own task, mostly of one model."""


class EngineCheck:
    """It finds nothing on the native engine, which is MuJoCo C, or on a task without an engine."""

    def __init__(self, env: Environment) -> None:
        self._env, self._ctrl_range, simulation = env, env.ctrl_range, env.simulation
        self._simulation = simulation if simulation and simulation.engine.name != "native" else None

    @property
    def applies(self) -> bool:
        return self._simulation is not None

    @waiting("Checking the engine against MuJoCo C")
    def require_agreement(self) -> None:
        """Refuse the engine unless it agrees with MuJoCo C on episodes of random controls."""
        if self._verdict.fault:
            raise EngineFailure(self._verdict.fault)

    def slowdown(self) -> float:
        """Return how many times longer the vector engine takes than the native one, or 0."""
        return self._verdict.slowdown

    @waiting("Checking the engine against MuJoCo C")
    def fault_on(self, states: Any) -> str:
        """Say where the engine disagrees with MuJoCo C on a batch of states, if it does."""
        return self._check.fault(self._check.sample(self._inputs(states), self._ctrl_range))

    @functools.cached_property
    def _check(self) -> Check:
        assert self._simulation
        return Check(self._simulation.engine)

    @functools.cached_property
    def _inputs(self) -> Any:
        assert self._simulation
        return jax.jit(jax.vmap(self._simulation.inputs), compiler_options=unoptimised())

    @functools.cached_property
    def _verdict(self) -> _Verdict:
        if not self._simulation:
            return _Verdict("", 0.0)
        engine, inputs, _ = self._simulation

        def starts(arrays: Any) -> Any:
            keys = jax.random.split(jax.random.PRNGKey(0), EPISODES)
            return jax.vmap(lambda key: inputs(self._env.given(arrays=arrays).reset(key)[0]))(keys)

        kernel = engine.name, model_digest(engine.model), engine.substeps, engine.derived
        key = *kernel, self._simulation.layout, hardware.device()
        if key not in _VERDICTS:
            try:
                given = jax.jit(starts, compiler_options=unoptimised())(self._env.context.arrays)
                sample = self._check.sample(given, self._ctrl_range, SECONDS)
                fault = self._check.fault_in_child(sample) or self._check.fault(sample)
            except jax.errors.JaxRuntimeError as error:
                raise EngineFailure.caused_by(engine.name, error) from error
            races = engine.name == "vector" and not (fault or hardware.has_accelerator())
            _VERDICTS[key] = _Verdict(fault, self._check.slowdown(sample) if races else 0.0)
        return _VERDICTS[key]
