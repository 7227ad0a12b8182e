"""What is stored about a user's task: digests of its code, and what its actions stand for."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray
from numpy.typing import NDArray

from mcpjax import digests
from mcpjax.tasks.custom.calls import Calls
from mcpjax.tasks.custom.derived import Robot
from mcpjax.tasks.custom.record import as_state
from mcpjax.tasks.custom.state import State
from mcpjax.tasks.custom.variants import CHANGEABLE

Fields = dict[str, Any]
"""As `fields_of` gives them. Their shapes are enough."""
_MEMORY = ("action", "ctrl", "extras", "persistent")
"""The fields in which a task can keep earlier actions."""
_MOST_DELAY = 16
"""In control steps."""


def code_digests(calls: Calls, robot: Robot, shown: Fields, cell: Any) -> dict[str, str]:
    """Of what each of the user's methods computes, and each term of the reward."""
    step = functools.partial(results, calls, robot, cell)
    action = jnp.zeros(robot.model.nu)
    found = digests.of_results(step, jax.random.PRNGKey(0), action, shown, shown)
    found = {name.removeprefix("the "): x for name, x in found.items()}
    if tables := robot.variants.tables:
        drawn = [(k, places, x.tobytes()) for k, (places, x) in tables.items() if k in CHANGEABLE]
        found["randomize_model"] = digests.digest(drawn)
    return found


def sensors_read(calls: Calls, robot: Robot, shown: Fields) -> set[str]:
    """Return the names of the sensors whose values any of the user's methods uses in any way."""

    def use_all(sensors: dict[str, Array], key: PRNGKeyArray, action: Array, others: Fields) -> Any:
        fields = others | {"sensors": sensors}
        markers = calls.markers(as_state(robot, fields))
        return results(calls, robot, 0, key, action, fields, fields), markers

    if not (sensors := shown["sensors"]):
        return set()
    arguments = sensors, jax.random.PRNGKey(0), jnp.zeros(robot.model.nu), shown
    program = jax.make_jaxpr(use_all)(*arguments).jaxpr
    used = {id(x) for step in program.eqns for x in step.invars} | set(map(id, program.outvars))
    # JAX flattens a dictionary in the order of its keys.
    return {name for name, x in zip(sorted(sensors), program.invars, strict=False) if id(x) in used}


def results(
    calls: Calls, robot: Robot, cell: Any, key: PRNGKeyArray, action: Array, *fields: Fields
) -> dict[str, Any]:
    """Call the user's methods in the order of a step, on the states before and after it."""
    defined, (before, after) = calls.defines, (as_state(robot, each) for each in fields)

    def changes(method: str, given: State) -> Any:
        returned = vars(getattr(calls, method)(given, key))
        changed = {k: x for k, x in returned.items() if x is not getattr(given, k)}
        return {k: x for k, x in changed.items() if k != "persistent" or x}

    found = {"start": changes("start", before.replace(extras={}))}
    if before.persistent:
        found["the first start"] = changes("start", before.replace(extras={}, persistent={}))
    if defined("actuate"):
        found["actuate"] = calls.actuate(before, action)
    for name, term in calls.reward(before, action, after).items():
        found[f"reward '{name}'" if name != "" else "reward"] = term
    found |= {x: calls.read(x, after) for x in filter(defined, ("cost", "terminated"))}
    found |= {f"the metric '{name}'": x for name, x in calls.metrics(after).items()}
    found |= {"update": changes("update", after), "observe": calls.observe(after)}
    if defined("noise_scales"):
        found["noise_scales"] = calls.noise_scales(after, found["observe"])
    if defined("position"):
        found["position"] = calls.read("position", after, (2,)), np.array(cell)
    return {k: x for k, x in found.items() if k not in ("start", "update") or defined(k)}


def control_ends(calls: Calls, robot: Robot, shown: Fields) -> NDArray[np.float64] | None:
    """Return the `ctrl` at an action's -1 and 1, if `actuate` only scales, shifts and delays it."""
    random, count = np.random.default_rng(0), robot.model.nu
    shape = 2 * _MOST_DELAY, 4
    actions = random.uniform(-1, 1, (*shape, count))
    actions[:, 0], actions[:, 1] = -1, 1

    def anything(x: Any) -> Any:
        drawn = random.uniform(0, 1 if x.dtype.kind == "f" else 3, (*shape, *x.shape))
        return drawn.astype(x.dtype)

    def step(memory: Fields, given: tuple[Fields, Array]) -> tuple[Fields, Array]:
        fields, action = given
        ctrl = calls.actuate(as_state(robot, fields | memory), action)
        state = as_state(robot, fields | memory | {"action": action, "ctrl": ctrl})
        state = calls.update(state, jax.random.PRNGKey(0))
        return {name: getattr(state, name) for name in memory}, ctrl

    def play(fields: Fields, actions: Array) -> Array:
        first = jax.tree.map(lambda x: x[0], {name: fields[name] for name in _MEMORY})
        return jax.lax.scan(jax.vmap(step), first, (fields, actions))[1]

    unoptimised: dict[str, Any] = {"xla_backend_optimization_level": 0}
    compiled = jax.jit(play, compiler_options=unoptimised)
    ctrl = np.array(compiled(jax.tree.map(anything, shown), np.float32(actions)), float)
    low, high = ctrl[-1, :2]
    targets = low + (high - low) * (actions + 1) / 2
    delayed = [np.roll(targets, delay, axis=0) for delay in range(_MOST_DELAY + 1)]
    matches = np.isclose(ctrl, delayed, rtol=1e-5, atol=1e-5)
    # Until a queue of actions has filled, its `ctrl` follows from none of them.
    late = matches[:, _MOST_DELAY:]
    linear = matches[0].all() or (late.any(axis=0).all() and not late[0].all())
    return np.stack([low, high], axis=1).round(6) if linear else None
