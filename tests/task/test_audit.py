"""A user's task does what its code says, or is refused when it is built."""

import dataclasses
import functools
import random
import time

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import mcpjax
from mcpjax import UsageError
from mcpjax.config.settings import task_config
from tests.carts import XML, Cart, cart, made

pytestmark = pytest.mark.usefixtures("own_catalogue")
GENERATOR = np.random.default_rng(0)


def paying(amount):
    return {"reward": lambda self, before, action, after: amount(self, after)}


def starting(way):
    return {"start": lambda _, s, key: s.replace(extras={"way": way(s), "steps": 0})}


def remembers_on_itself(self, before, action, after):
    change, self.last = action - self.last, action
    return change


def lightens(self):
    self.model.body_mass[1] = 0.5


@pytest.mark.parametrize(
    ("members", "message"),
    [
        (starting(lambda _: np.random.rand()), "start draws from NumPy's"),
        (paying(lambda *_: random.choice([1, 1])), "reward draws from"),
        (paying(lambda *_: GENERATOR.random() > 2), "reward draws from"),
        (paying(lambda *_: np.random.default_rng().random()), "reward computes a different result"),
        (paying(lambda *_: time.perf_counter_ns() % 10**7), "reward computes a different result"),
        (starting(lambda s: s.sensors["where"][0]), "start reads the sensor 'where'"),
        (paying(lambda _, s: s.qpos[1]), r"index 1 is out of bounds .* \(1,\), at .*test_audit"),
        (paying(lambda _, s: s.qpos[-2]), "index -2 is out of bounds"),
        (paying(lambda _, s: s.qpos[np.array([0, 3])].sum()), "index 3 is out"),
        (paying(lambda _, s: s.qpos[jnp.arange(2) + 1].sum()), "index 2 is out"),
        (paying(lambda _, s: s.qpos[jnp.array([0, 4])].sum()), "index 4 is out"),
        (paying(lambda _, s: s.body(["cart"]).pos[:, 3].sum()), "index 3 is out .* axis 1"),
        (paying(lambda _, s: s.qpos.at[2].set(1).sum()), "index 2 is out"),
        (paying(lambda _, s: jax.jit(lambda x: x[5])(s.qpos)), "index 5 is out"),
        ({"terminate": lambda *_: True}, "Mine.terminate is never used.*Rename it to terminated"),
        ({"is_done": lambda *_: True}, "Rename it to terminated"),
        ({"randomise_model": lambda *_: None}, "Rename it to randomize_model"),
        ({"sub_steps": 2}, "Rename it to substeps"),
        ({"is_truncated": lambda *_: True}, "Rename it to truncated"),
        ({"action_space": (-1, 1)}, "Set action_size, action_low and action_high"),
        ({"__init__": lambda self: setattr(self, "substeps", 2)}, "changes the setting substeps"),
        ({"__init__": lightens}, "changes self.model"),
        ({"reward": remembers_on_itself, "last": np.zeros(1)}, "state.extras"),
    ],
)
def test_a_mistake_is_refused(members, message):
    with pytest.raises(UsageError, match=message):
        made(cart(**members))


def test_right_code_that_looks_like_a_mistake_is_taken():
    class Careful(Cart, name="careful"):
        obs_size, hull = 3, -1
        weights: tuple[float, ...] = (0.1, 0.2)

        def __init__(self):
            self.weights = jnp.array(self.weights)

        @functools.cached_property
        def offset(self):
            return GENERATOR.random()

        def start(self, state, key):
            last = jnp.zeros_like(state.sensors["where"] + self.obs_size)
            return state.replace(extras={"way": 1.0, "steps": 0, "last": last})

        def terminate(self, state):
            return state.qpos[-1] > np.random.default_rng(0).random() + self.offset

        def reward(self, before, action, after):
            self.hull = self.model.geom("hull").id
            clipped = after.qpos.at[np.array([3])].get(mode="clip")
            return self.terminate(after) + clipped + self.weights[after.extras["steps"]]

        def plot_metrics(self, run):
            raise NotImplementedError

    made("careful")


def test_init_sees_the_settings():
    class Doubling(Cart, name="doubling"):
        def __init__(self):
            self.twice = 2 * self.pay

    @dataclasses.dataclass
    class Fields(Cart, name="fields"):
        pay: float = 1.0

        def __post_init__(self):
            self.twice = 2 * self.pay

    assert [made(name, pay=3).calls.task.twice for name in ("doubling", "fields")] == [6, 6]


def test_a_default_that_is_assigned_to_the_class_counts():
    class Tuned(Cart, name="tuned"):
        pass

    for value in (1, 4, 1):
        Tuned.pay = Tuned.episode_steps = value
        config = task_config("tuned", "native", {}).task
        assert (config.pay, config.episode_steps) == (value, value)
    assert mcpjax.Env(Tuned, engine="native").obs_size == 3


def slippery(floor="", hull="", contact="", geoms=("hull",)):
    def randomize_model(self, model, random):
        for name in geoms:
            model.geom(name).friction[:] *= random.uniform(0.2, 1.1)

    ground = f'<worldbody><geom name="floor" type="plane" size="0 0 1" pos="0 0 -.1" {floor}/>'
    xml = XML.replace("<worldbody>", ground).replace('mass="1"', f'mass="1" {hull}')
    xml = xml.replace("<actuator>", f"<contact>{contact}</contact><actuator>")
    return cart(mjcf=xml, randomize_model=randomize_model)


def test_drawn_friction_acts_or_is_refused():
    with pytest.raises(UsageError, match=r"geom 'hull', but geom 'floor' overrides .* of 1\."):
        made(slippery())
    with pytest.raises(UsageError, match="Change pair_friction"):
        made(slippery(hull='priority="1"', contact='<pair geom1="floor" geom2="hull"/>'))
    made(slippery(hull='priority="1"'))
    made(slippery(floor='friction=".2"'))
    made(slippery(geoms=("hull", "floor")))


def test_a_metric_that_skills_would_overwrite_is_refused_only_there():
    name = cart(log_metrics=lambda _, state: {"slack": state.qpos[0]})
    made(name)
    with pytest.raises(UsageError, match="logs a metric called slack"):
        mcpjax.train("skills", task={"name": name}, engine="native")
