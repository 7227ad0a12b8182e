"""What a run records about a task: digests of its code, its actions' effects and its home pose."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from jaxtyping import Array, PRNGKeyArray
from numpy.typing import NDArray

from mcpjax import digests
from mcpjax.physics.choice import unoptimised
from mcpjax.spaces import Spaces
from mcpjax.task.calls import Calls
from mcpjax.task.derived import Fields, Robot, as_state, common_fields
from mcpjax.task.environment import Context
from mcpjax.task.state import State
from mcpjax.task.variants import CHANGEABLE

_MEMORY = ("action", "ctrl", "extras", "persistent")
"""The fields in which a task can keep earlier actions."""
_MOST_DELAY = 16
"""In control steps."""


def code_digests(calls: Calls, robot: Robot, shown: Fields, cell: Any) -> dict[str, str]:
    """Return a digest for each of the user's methods, and for each term of the reward."""
    step = functools.partial(results, calls, robot, cell)
    action = jnp.zeros(shown["action"].shape)
    found = digests.of_results(step, jax.random.PRNGKey(0), action, shown, shown)
    found = {name.removeprefix("the "): x for name, x in found.items()}
    if tables := robot.variants.tables:
        drawn = [(k, places, x.tobytes()) for k, (places, x) in tables.items() if k in CHANGEABLE]
        found["randomize_model"] = digests.digest(drawn)
    return found


def goal_digest(calls: Calls, robot: Robot, shown: Fields, size: int) -> str:
    """Return the digest of what `set_goal` computes, for a goal of that size."""

    def aim(fields: Fields, goal: Array) -> Any:
        return _changes(state := as_state(robot, fields), calls.change("set_goal", state, goal))

    return digests.of_function(aim, shown, jnp.zeros(size))


def sensors_read(calls: Calls, robot: Robot, shown: Fields) -> set[str]:
    """Return the names of the sensors whose values any of the user's methods uses in any way."""

    def use_all(sensors: dict[str, Array], key: PRNGKeyArray, action: Array, others: Fields) -> Any:
        fields = others | {"sensors": sensors}
        drawn = calls.markers(state := as_state(robot, fields)), calls.map(state), calls.gait(state)
        return results(calls, robot, 0, key, action, fields, fields), drawn

    if not (sensors := shown["sensors"]):
        return set()
    arguments = sensors, jax.random.PRNGKey(0), jnp.zeros(shown["action"].shape), shown
    program = jax.make_jaxpr(use_all)(*arguments).jaxpr
    used = {id(x) for step in program.eqns for x in step.invars} | set(map(id, program.outvars))
    # JAX flattens a dictionary in the order of its keys.
    return {name for name, x in zip(sorted(sensors), program.invars, strict=False) if id(x) in used}


def results(
    calls: Calls, robot: Robot, cell: Any, key: PRNGKeyArray, action: Array, *fields: Fields
) -> dict[str, Any]:
    """Call the user's methods in the order of a step, on the states before and after it."""
    defined, (before, after) = calls.defines, (as_state(robot, each) for each in fields)

    def start(**blanks: Any) -> Any:
        given = before.replace(**blanks)
        return _changes(given, calls.start(given, key))

    found = {"start": start(extras={})}
    if before.persistent:
        found["the first start"] = start(extras={}, persistent={})
    if defined("actuate"):
        changed = _changes(before, actuated := calls.actuate(before, action))
        found["actuate"] = changed if changed.keys() - {"ctrl"} else actuated.ctrl
    if defined("simulate"):
        found["simulate"] = _changes(before, calls.change("simulate", before, action))
    for name, term in calls.reward(before, action, after).items():
        found[f"reward '{name}'" if name != "" else "reward"] = term
    ends = (*["cost"] * calls.task.has_cost, "terminated", "truncated", "diverged")
    found |= {x: calls.read(x, after) for x in filter(defined, ends)}
    found |= {f"the metric '{name}'": x for name, x in calls.metrics(after).items()}
    if defined("update_shared"):
        found["update_shared"] = calls.next_shared(dict(after.shared), calls.counts(after))
    found["update"] = _changes(after, calls.change("update", after, key))
    found["observe"] = calls.observe(after)
    if defined("noise_scales"):
        scales = calls.noise_scales(after, found["observe"])
        found["noise_scales"] = jnp.concatenate(list(scales.values()))
    if defined("position"):
        found["position"] = calls.read("position", after, (2,)), np.array(cell)
    return {k: x for k, x in found.items() if k not in ("start", "update") or defined(k)}


def _changes(given: State, returned: State) -> dict[str, Any]:
    changed = {k: x for k, x in vars(returned).items() if x is not getattr(given, k)}
    return {k: x for k, x in changed.items() if k != "persistent" or x}


def control_ends(
    calls: Calls, robot: Robot, shown: Fields, spaces: Spaces, context: Context
) -> NDArray[np.float64] | None:
    """Return the `ctrl` at an action's bounds, if `actuate` only scales, shifts and delays it."""
    random, count = np.random.default_rng(0), robot.model.nu
    if count != spaces.action_size:
        return None
    least, most = np.array(spaces.action_low), np.array(spaces.action_high)
    shape = 2 * _MOST_DELAY, 4
    actions = random.uniform(-1, 1, (*shape, count))
    actions[:, 0], actions[:, 1] = -1, 1

    def anything(x: Any) -> Any:
        drawn = random.uniform(0, 1 if x.dtype.kind == "f" else 3, (*shape, *x.shape))
        return drawn.astype(x.dtype)

    def step(memory: Fields, given: tuple[Fields, Array]) -> tuple[Fields, Array]:
        fields, action = given
        fields = fields | memory | {"_common": common_fields(context)}
        state = calls.actuate(as_state(robot, fields), action)
        after = calls.change("update", state.replace(action=action), jax.random.PRNGKey(0))
        return {name: getattr(after, name) for name in memory}, state.ctrl

    def play(fields: Fields, actions: Array) -> Array:
        first = jax.tree.map(lambda x: x[0], {name: fields[name] for name in _MEMORY})
        return jax.lax.scan(jax.vmap(step), first, (fields, actions))[1]

    compiled = jax.jit(play, compiler_options=unoptimised())
    states = jax.tree.map(anything, shown | {"_common": None})
    ctrl = np.array(compiled(states, np.float32(least + (most - least) * (actions + 1) / 2)), float)
    low, high = ctrl[-1, :2]
    targets = low + (high - low) * (actions + 1) / 2
    delayed = [np.roll(targets, delay, axis=0) for delay in range(_MOST_DELAY + 1)]
    matches = np.isclose(ctrl, delayed, rtol=1e-5, atol=1e-5)
    # Until a queue of actions has filled, its `ctrl` follows from none of them.
    late = matches[:, _MOST_DELAY:]
    linear = matches[0].all() or (late.any(axis=0).all() and not late[0].all())
    return np.stack([low, high], axis=1).round(6) if linear else None


_STARTS = 256
_SCALAR_JOINTS = [int(mujoco.mjtJoint.mjJNT_HINGE), int(mujoco.mjtJoint.mjJNT_SLIDE)]


def usual_start(
    model: mujoco.MjModel, start: Callable[[PRNGKeyArray], Array]
) -> NDArray[np.float64]:
    """Return the mean `qpos` of the starts, or the keyframe's where they scatter around one."""

    def draw() -> Array:
        return jax.vmap(start)(jax.random.split(jax.random.PRNGKey(0), _STARTS))

    starts = np.array(jax.jit(draw, compiler_options=unoptimised())(), np.float64)
    poses = np.vstack([model.key_qpos, model.qpos0])
    if not len(starts := starts[np.isfinite(starts).all(axis=1)]):
        return np.array(poses[0])
    mean, places = starts.mean(axis=0), model.jnt_qposadr[np.isin(model.jnt_type, _SCALAR_JOINTS)]
    nearest = poses[np.abs(poses - mean)[:, places].sum(axis=1).argmin()]
    return np.where(np.abs(nearest - mean) <= starts.std(axis=0) / 2 + 1e-6, nearest, mean.round(6))


def held_pose(
    model: mujoco.MjModel, start: NDArray[np.float64], idle: Callable[[NDArray[np.float64]], Any]
) -> NDArray[np.float64]:
    """Return the keyframe that an action of zero holds, or `start` if that is as good.

    `idle` gives the `ctrl` for that action, at rest in a pose.
    """
    joints, is_joint = model.actuator_trnid[:, 0], int(mujoco.mjtTrn.mjTRN_JOINT)
    on_joints = np.flatnonzero(model.actuator_trntype == is_joint)
    if len(model.actuator_trntype) != model.nu:
        return start
    gain, bias = model.actuator_gainprm[on_joints, 0], model.actuator_biasprm[on_joints]
    for pose in (start, *model.key_qpos):
        length = model.actuator_gear[on_joints, 0] * pose[model.jnt_qposadr[joints[on_joints]]]
        force = gain * np.asarray(idle(pose))[on_joints] + bias[:, 0] + bias[:, 1] * length
        if (np.abs(force) <= 1e-3 * np.abs(gain)).all():
            return np.array(pose)
    return start
