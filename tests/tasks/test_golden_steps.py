"""Each shipped task gives the observations and rewards that were recorded from the same states.

The recording is from the last commit before the tasks were ported to `mcpjax.Task`. It is never
made again.
"""

import json
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from mcpjax.spaces import Spaces
from tests import probes

with np.load(Path(__file__).parents[1] / "fixtures/task-steps.npz") as archive:
    RECORDED = dict(archive)
CASES = json.loads(str(RECORDED["cases"]))


def recorded(prefix):
    return {k.removeprefix(prefix): x for k, x in RECORDED.items() if k.startswith(prefix)}


def restored(env, before):
    """Return the task's state for the recorded arrays."""
    state, before = env.reset(jax.random.PRNGKey(0))[0], dict(before)
    if "car" in before:
        position, velocity = before.pop("car")
        before |= {"qpos": jnp.full(3, position), "velocity": velocity}
        before["has_arrived"] = before["arrived"]
    if "com" in before:
        centres = state.fields["subtree_com"].at[0, 0].set(before["com"])
        state = state._replace(fields=state.fields | {"subtree_com": centres})
    if env.config.name == "navigation":
        state = env.given(goal=before["goal"]).reset(jax.random.PRNGKey(0))[0]
    before |= {"layout": jnp.int32(0), "last": before["qpos"][:2]}
    physics = {name: x for name, x in before.items() if name in state.physics._fields}
    return state._replace(
        physics=state.physics._replace(**physics),
        extras={name: before.get(name, x) for name, x in state.extras.items()},
        step_count=before.get("steps", state.step_count),
    )


def parameter(number):
    """One case each of a few tasks is in the quick tier."""
    names = [case["name"] for case in CASES]
    is_quick = names[number] in ("hopper", "point-push") and names.index(names[number]) == number
    return pytest.param(number, id=names[number], marks=[] if is_quick else pytest.mark.slow)


@pytest.mark.parametrize("number", list(map(parameter, range(len(CASES)))))
def test_a_step_is_as_it_was(number):
    case = CASES[number]
    env = probes.environment(case["name"], **case["settings"])
    assert env.spaces == Spaces.from_dict(case["spaces"])
    assert env.control_step == pytest.approx(case["control_step"])
    if layout := recorded(f"{number}/data/"):
        env = env.given(arrays={"data": {name: jnp.asarray(x)[None] for name, x in layout.items()}})

    def step(before, action):
        return env.step(restored(env, before), action, jax.random.PRNGKey(0))[1]

    found = jax.jit(jax.vmap(step))(recorded(f"{number}/before/"), RECORDED[f"{number}/action"])
    expected, metrics = recorded(f"{number}/"), recorded(f"{number}/metric/")
    # After an arrival, the next goal is drawn at random.
    redrawn = np.broadcast_to(
        metrics.get("goals", 0) + metrics.get("waypoints", 0) > 0, len(found.reward)
    )
    compared = ~(redrawn[:, None] & env.spaces.is_goal[None])
    np.testing.assert_allclose(
        env.spaces.join(found.obs)[compared], expected["obs"][compared], 1e-4, 2e-4
    )
    np.testing.assert_allclose(found.reward, expected["reward"], 1e-4, 1e-4)
    np.testing.assert_array_equal(found.terminated, expected["terminated"])
    for name, values in metrics.items():
        counted = found.terminated if env.reductions.get(name) == "final" else ...
        np.testing.assert_allclose(
            found.metrics[name][counted], values[counted], 1e-4, 1e-4, err_msg=name
        )
