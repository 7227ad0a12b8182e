"""A task's data arrays, and the state that its environments share."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import mcpjax
from mcpjax import UsageError
from mcpjax.runs.edits import changes
from mcpjax.task.fingerprint import fingerprint
from tests import probes
from tests.carts import Cart
from tests.task.stepping import KEY, played

pytestmark = pytest.mark.usefixtures("own_catalogue")
FRAMES = 12_345


class Clip(probes.Probe):
    """Each episode plays three frames of a clip. The environments count their steps together."""

    unnormalized_groups = ()
    metric_reductions = {"success": "final"}

    def load_data(self, random):
        return {"drawn": random.random(), "clip": np.arange(FRAMES) ** 2}

    def initial_shared(self):
        return {"steps": 0.0, "updates": 0}

    def count_shared(self, state):
        return {"steps": 1}

    def update_shared(self, shared, counts):
        return {"steps": shared["steps"] + counts["steps"], "updates": shared["updates"] + 1}

    def observe(self, state):
        return {"frame": state.data["clip"][state.step_count]}

    def reward(self, before, action, after):
        return action[0]

    def truncated(self, state):
        return state.step_count == 3

    def log_metrics(self, state):
        shared = {f"shared_{name}": x for name, x in state.shared.items()}
        return {"drawn": state.data["drawn"], "success": self.truncated(state), **shared}


def clip(**members):
    return probes.environment(type("Mine", (Clip,), members))


def test_a_task_reads_its_data_by_name_or_as_a_pytree():
    def observe(self, state):
        return {"frame": jax.tree.map(lambda x: x.ravel()[state.step_count], state.data)["clip"]}

    for env in (clip(), clip(observe=observe)):
        assert played(env, [0.0] * 4)[1].outcome.obs["frame"][:, 0].tolist() == [1, 4, 9, 1]


def test_data_are_arguments_of_the_update_and_no_constants_in_it():
    trainer = probes.trainer(probes.config(), clip())

    def update(state, arrays):
        return trainer.update(state, 9.0, arrays=arrays)

    traced = jax.jit(update).trace(jax.eval_shape(trainer.init, KEY), trainer.course.arrays())
    lines = [line for line in traced.lower().as_text().splitlines() if f"<{FRAMES}x" in line]
    assert "@main" in lines[0] and not any("constant" in line for line in lines)


def test_data_and_the_first_shared_state_are_part_of_the_fingerprint():
    def load_data(self, random):
        data = Clip.load_data(self, random)
        data["clip"][-1] = 0
        return data

    before = fingerprint(clip())
    after = clip(load_data=load_data, initial_shared=lambda _: {"steps": 5.0, "updates": 0})
    assert changes(before, fingerprint(clip())) == []
    assert changes(before, fingerprint(after)) == [
        "the code of load_data differs",
        "the code of initial_shared differs",
    ]


def test_the_recorded_robot_follows_data_that_change_while_the_code_stays():
    class Scaled(Cart):
        scale: float = 1.0

        def load_data(self, random):
            return {"scale": self.scale}

        def actuate(self, state, action):
            return state.data["scale"] * action

    ranges = [probes.environment(Scaled, scale=scale).ctrl_range.tolist() for scale in (1, 2)]
    assert ranges == [[[-1, 1]], [[-2, 2]]]


def assert_shared_once_in_each_update(rows):
    assert [row["shared_updates"] for row in rows] == list(range(len(rows)))
    assert [row["shared_steps"] for row in rows] == [probes.UPDATE * i for i in range(len(rows))]


def test_a_run_shares_its_counts_and_each_pool_has_its_own_data():
    run = probes.train("run", task=Clip, steps=3 * probes.UPDATE)
    assert_shared_once_in_each_update(run.metrics)
    last, scores = run.metrics[-1], mcpjax.evaluate(run, episodes=4)
    drawn = [np.random.default_rng(seed).random() for seed in (0, 101, 102)]
    assert [last["drawn"], last["eval_drawn"], scores["drawn_mean"]] == pytest.approx(drawn)
    assert last["success"] == scores["success_rate"] == 1
    assert (scores["length_mean"], scores["terminated_rate"]) == (3, 0)
    assert scores["shared_steps_mean"] == 0, "an evaluation sees the first shared state"


@pytest.mark.slow
def test_two_devices_share_one_state_and_a_resumed_run_keeps_it():
    for updates in (2, 4):
        run = probes.train("run", task=Clip, steps=updates * probes.UPDATE, devices=2)
    assert len(run.metrics) == 4
    assert_shared_once_in_each_update(run.metrics)


def test_a_step_that_blows_up_adds_no_count():
    _, taken = played(clip(diverged=lambda _, state: state.step_count == 2), [0.0] * 3)
    assert taken.outcome.counts["steps"].tolist() == [1, 0, 1]


def test_the_sensors_of_a_start_follow_the_shared_state():
    class Placed(Cart):
        def initial_shared(self):
            return {"place": jnp.zeros(1)}

        def start(self, state, key):
            return super().start(state, key).replace(qpos=state.shared["place"])

    env = probes.environment(Placed)
    reset = jax.jit(lambda place: env.given(shared={"place": place}).reset(KEY))
    assert reset(np.float32([3]))[1]["where"] == 3


def writing(field):
    def update(self, state, key):
        getattr(state, field)["steps"] = 1
        return state

    return {"update": update}


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"load_data": lambda *_: np.zeros(3)}, "Mine.load_data must return a dict of numbers"),
        ({"load_data": lambda *_: {"clip": "walk.npz"}}, "load_data must return only numbers"),
        ({"load_data": lambda *_: {"x": np.random.rand()}}, "load_data draws from NumPy's"),
        ({"observe": lambda _, s: {"x": s.data["clp"]}}, "'clp'.*state.data has: clip, drawn"),
        ({"observe": lambda _, s: {"x": s.data["clip"][FRAMES]}}, "index 12345 is out of bounds"),
        ({"update": lambda _, s, key: s.replace(shared={})}, "shared can only be read"),
        (writing("shared"), "Mine.update failed. .* Only update_shared changes"),
        (writing("data"), "Mine.update failed. A State's data and shared can only be read"),
        ({"update_shared": mcpjax.Task.update_shared}, "count_shared has no effect without"),
        ({"initial_shared": mcpjax.Task.initial_shared}, "update_shared has no effect without"),
        ({"update_shared": lambda _, shared, counts: counts}, "Names, types and shapes must match"),
        ({"update_shared": lambda _, s, counts: counts["step"]}, "'step'.*The counts are: steps"),
        ({"count_shared": lambda *_: 1}, "Mine.count_shared must return a dict of numbers"),
    ],
)
def test_a_misuse_is_named(members, message):
    with pytest.raises(UsageError, match=message):
        clip(**members)
