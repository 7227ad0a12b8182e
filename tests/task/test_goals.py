"""A task's goal groups, the goals that a caller chooses, and the markers that show them."""

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest

from mcpjax import UsageError
from mcpjax.spaces import Group
from tests import probes
from tests.carts import Cart
from tests.task.stepping import KEY

pytestmark = pytest.mark.usefixtures("own_catalogue")


class Errand(Cart):
    """The cart starts at the place that its goal names."""

    goal_groups, unnormalized_groups = ("place", "way"), ("way", "speed")

    def start(self, state, key):
        return self.set_goal(state, jax.random.normal(key, (3,)))

    def set_goal(self, state, goal):
        return state.replace(qpos=goal[:1], extras={"goal": goal, "way": 1.0, "steps": 0})

    def observe(self, state):
        goal = {"place": state.extras["goal"][:1], "way": state.extras["goal"][1:]}
        return {"where": state.sensors["where"], **goal, "speed": state.qvel}

    def draw_markers(self, state):
        places = jnp.arange(6.0).reshape(2, 3)
        return [
            {"type": "sphere", "pos": places, "size": 0.5, "rgba": (0, 1, 0, 1)},
            {"type": "arrow", "fromto": places},
            {"type": "capsule", "fromto": jnp.stack([places, -places])},
            {"type": "box", "pos": jnp.zeros((0, 3)), "size": (1, 2, 3)},
        ]


def errand(**members):
    return probes.environment(type("Mine", (Errand,), members))


def test_several_groups_are_goals_or_are_not_normalised():
    assert errand().spaces.groups == (
        Group("where", 1, normalize=True, goal=False),
        Group("place", 1, normalize=True, goal=True),
        Group("way", 2, normalize=False, goal=True),
        Group("speed", 1, normalize=False, goal=False),
    )


def test_a_chosen_goal_is_observed_and_the_sensors_follow_what_it_moves():
    env = errand()
    obs = jax.jit(lambda goal: env.given(goal=goal).reset(KEY)[1])(np.float32([7, 8, 9]))
    assert env.takes_goal and env.spaces.join(obs).tolist() == [7, 7, 8, 9, 0]


def test_set_goal_is_part_of_the_fingerprint_if_evolution_may_train_through_it():
    def start(self, state, key):
        return Errand.set_goal(self, state, jnp.zeros(3))

    def set_goal(self, state, goal):
        return Errand.set_goal(self, state, -goal)

    before = errand(goal_count=3, start=start).digests()
    after = errand(goal_count=3, start=start, set_goal=set_goal).digests()
    assert [name for name in before if before[name] != after[name]] == ["set_goal"]


def test_a_marker_with_rows_draws_a_shape_for_each():
    env, kinds = errand(), mujoco.mjtGeom
    markers = np.asarray(jax.jit(lambda: env.view(*env.reset(KEY)).markers)())
    spheres = [
        [kinds.mjGEOM_SPHERE, *[0.5] * 3, *x, *x, 0, 1, 0, 1] for x in ([0, 1, 2], [3, 4, 5])
    ]
    np.testing.assert_array_equal(markers[:2], np.array(spheres, float))
    assert markers[2:, 0].tolist() == [int(kinds.mjGEOM_ARROW), *[int(kinds.mjGEOM_CAPSULE)] * 2]
    np.testing.assert_array_equal(markers[2:, 4:10], np.outer([1, 1, -1], range(6)))


def drawing(**marker):
    return {"draw_markers": lambda *_: [{"type": "sphere"} | marker]}


def aiming(set_goal):
    return {"start": lambda x, s, key: Errand.set_goal(x, s, jnp.zeros(3)), "set_goal": set_goal}


@pytest.mark.parametrize(
    ("members", "message"),
    [
        (
            {"goal_groups": ["plaec"]},
            "Mine.goal_groups lists 'plaec', but observe returns only where",
        ),
        ({"goal_groups": "place"}, r"Mine.goal_groups must be a list of names, such as \['place'"),
        ({"goal_groups": None}, "Mine.goal_groups must be a list of names"),
        ({"goal_groups": ["where", "place", "way", "speed"]}, "one group that is not a goal"),
        ({"unnormalized_groups": ["sped"]}, "Mine.unnormalized_groups lists 'sped'"),
        ({"unnormalized_groups": ["privileged"]}, "cannot list 'privileged'"),
        (aiming(lambda _, s, goal: goal), "Mine.set_goal must return a State"),
        (
            aiming(lambda _, s, goal: s.replace(extras={"aim": goal})),
            "Mine.set_goal returns extras",
        ),
        (
            drawing(pos=jnp.zeros((4, 2))),
            "Mine.draw_markers returns 8 numbers for pos, which needs 3",
        ),
        (drawing(pos=jnp.zeros((2, 3)), size=(1, 2)), "returns 2 numbers for size, which needs 1"),
        (drawing(pos=jnp.zeros((5000, 3))), "gives 5,000 markers, and at most 4,096"),
    ],
)
def test_a_misuse_is_named(members, message):
    with pytest.raises(UsageError, match=message):
        errand(**members)
