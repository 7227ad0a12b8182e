"""Mistakes that JAX traces without complaint, after which a task does not do what its code says."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from mcpjax import digests
from mcpjax.errors import UsageError
from mcpjax.tasks.custom.calls import Calls
from mcpjax.tasks.custom.derived import Robot
from mcpjax.tasks.custom.description import Fields, results
from mcpjax.tasks.custom.indices import bad_indices
from mcpjax.tasks.custom.record import as_state


def audit(calls: Calls, robot: Robot, shown: Fields) -> None:
    """Refuse such a task. Each method must have been called before, to fill any cache it has."""
    owner, key = type(calls.task).__name__, jax.random.PRNGKey(0)
    arguments = key, jnp.zeros(robot.model.nu), shown, shown

    def trace() -> tuple[Any, dict[str, str]]:
        # JAX would reuse its trace of a function that it has seen.
        anew = functools.partial(results, calls, robot, 0)
        traced, shapes = jax.make_jaxpr(anew, return_shape=True)(*arguments)
        if any(isinstance(x, jax.core.Tracer) for x in traced.consts):
            raise UsageError(
                f"A method of {owner} uses an array that an earlier call stored, as on self, which "
                "no later step sees. Keep it in state.extras, or if it is constant, make it in "
                "__init__."
            )
        return traced, digests.of_trace(traced, shapes, arguments)

    with calls.without_side_effects():
        (traced, first), (_, second) = trace(), trace()
    for name in first:
        if first[name] != second.get(name):
            raise UsageError(
                f"In {owner}, {name} computes something else each time that Python runs it. JAX "
                "runs it only once, so every step would get the same value. Draw random numbers "
                "with jax.random in start or update, and keep what changes in state.extras."
            )
    for problem in bad_indices(traced.jaxpr, traced.consts):
        raise UsageError(f"In {owner}, {problem}. Correct the index.")
    for name in _sensors_in_start(calls, robot, shown):
        raise UsageError(
            f"{owner}.start reads the sensor '{name}', which has no reading until start has "
            "returned. Use state.body or state.site, which follow qpos, or begin with "
            "jnp.zeros_like of the sensor and read it in update."
        )


def _sensors_in_start(calls: Calls, robot: Robot, shown: Fields) -> list[str]:
    """Return the sensors whose values, and not only their shapes, bear on what `start` returns."""

    def start(sensors: dict[str, Array], key: PRNGKeyArray, others: Fields) -> Any:
        fields = others | {"sensors": sensors, "extras": {}}
        states = as_state(robot, fields | {"persistent": {}}), as_state(robot, fields)
        return [vars(calls.start(x, key)) | {"sensors": None, "_derived": None} for x in states]

    if not (shown["sensors"] and calls.defines("start")):
        return []
    program = jax.make_jaxpr(start)(shown["sensors"], jax.random.PRNGKey(0), shown).jaxpr
    needed = set(map(id, program.outvars))
    for step in reversed(program.eqns):
        if needed.intersection(map(id, step.outvars)):
            needed.update(map(id, step.invars))
    # JAX flattens a dictionary in the order of its keys.
    inputs = zip(sorted(shown["sensors"]), program.invars, strict=False)
    return [name for name, x in inputs if id(x) in needed]
