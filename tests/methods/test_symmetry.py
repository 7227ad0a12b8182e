"""A task's mirror: its check against the simulator, and what PPO learns from it."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import mcpjax
from tests import probes
from tests.carts import XML, Cart


class Even(Cart):
    mjcf = XML.replace("-10 30", "-20 20")

    def observe(self, state):
        return {"where": state.qpos, "speed": state.qvel, "goal": state.extras["way"]}

    def mirror_observation(self, obs):
        return {name: -x for name, x in obs.items()}

    def mirror_action(self, action):
        return -action

    def mirror_state(self, state):
        extras = state.extras | {"way": -state.extras["way"]}
        return state.replace(qpos=-state.qpos, qvel=-state.qvel, extras=extras)


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"mjcf": XML}, r"disagrees with the simulator in .*speed\[0\]"),
        ({"mirror_observation": lambda self, obs: {"where": -obs["where"]}}, r"speed\[0\], goal"),
        ({"reward": lambda self, before, action, after: after.qvel[0]}, "in the reward"),
        ({"mirror_action": lambda self, action: -(action**3)}, "may only swap entries"),
        ({"mirror_action": lambda self, action: 1 - action}, "bounds onto each other"),
        ({"mirror_observation": lambda self, obs: {"sped": 0}}, "returns 'sped'"),
        ({"mirror_state": mcpjax.Task.mirror_state}, "without a method called mirror_state"),
    ],
)
def test_a_wrong_mirror_is_refused(members, message):
    with pytest.raises(mcpjax.UsageError, match=message):
        probes.environment(type("Wrong", (Even,), members))


def test_a_right_mirror_passes():
    mirror = probes.environment(Even).mirror
    assert mirror.observation(np.float32([[1, 2, 3]])).tolist() == [[-1, -2, -3]]


class OneSided(probes.Probe):
    """The best action is half the observation, and episodes start on only one side of zero."""

    unnormalized_groups = ("x",)

    def start(self, state, key):
        return state.replace(extras={"x": jax.random.uniform(key, minval=0.9, maxval=1.1)})

    def observe(self, state):
        x = state.extras["x"]
        return {"x": jnp.array([jnp.maximum(x, 0), jnp.maximum(-x, 0)]), "privileged": x}

    def reward(self, before, action, after):
        return -((action[0] - after.extras["x"] / 2) ** 2)

    def mirror_observation(self, obs):
        return {"x": obs["x"][::-1], "privileged": -obs["privileged"]}

    def mirror_action(self, action):
        return -action

    def mirror_state(self, state):
        return state.replace(extras={"x": -state.extras["x"]})


@pytest.mark.parametrize(("symmetry", "learns"), [("auto", True), ("off", False)])
def test_ppo_learns_the_side_that_it_never_saw(symmetry, learns):
    settings = {"steps": 9600, "ppo.gamma": 0.5, "ppo.learning_rate": 0.01, "eval.every": 0}
    run = probes.train("run", task=OneSided, symmetry=symmetry, **settings)
    (seen,), (unseen,) = run.policy("latest").predict(np.eye(2), deterministic=True)[0]
    assert seen == pytest.approx(0.5, abs=0.1)
    assert (unseen == pytest.approx(-0.5, abs=0.1)) == learns


@pytest.mark.parametrize(
    ("settings", "message"),
    [({}, "declares no mirror"), ({"task": Even, "policy.gru_size": 4}, "this run has a GRU")],
)
def test_symmetry_that_is_asked_for_takes_effect_or_is_refused(settings, message):
    with pytest.raises(mcpjax.UsageError, match=message):
        probes.train("run", symmetry="on", **settings)
