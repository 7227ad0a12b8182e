"""Tiny tasks with known answers. `python -m tests.probes` is the command line with them added."""

import functools
import math
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

import mcpjax
from mcpjax import waits
from mcpjax.agents.agent import Agent
from mcpjax.agents.policy import PolicyLayer
from mcpjax.api import launch
from mcpjax.cli.main import main
from mcpjax.config.settings import flatten, task_config
from mcpjax.learning.trainer import Trainer
from mcpjax.methods import scheme_of
from mcpjax.runs.request import Request
from mcpjax.runs.sources import Sources
from mcpjax.task.definition import task_name
from mcpjax.task.engines import make_environment
from mcpjax.task.environment import Pool

ROOT = Path(__file__).parent.parent
SMALL = Path(__file__).with_name("small.toml")
UPDATE = 64
"""Steps in one update of small.toml."""
# What a test prints must not depend on the machine's speed.
waits.PATIENCE = math.inf
CONSTANT = {"schedule": "constant"}


class Probe(mcpjax.Task):
    """A task without physics, whose state is in `extras`."""

    action_size = 1
    unnormalized_groups = ("goal",)

    def simulate(self, state, action):
        return state


class Target(Probe, name="target"):
    """Answer a badly scaled observation.

    The state has mean 100 and std 50, the goal is +-1, and the best action follows from both.
    """

    metric_reductions = {"action": "sum"}
    blow_up_at: int = 0
    """The step of each episode at which the simulation blows up; 0 for never."""

    @staticmethod
    def best_action(obs):
        return 0.5 * obs[..., 1] + 0.2 * (obs[..., 0] - 100) / 50

    def start(self, state, key):
        noise = jax.random.normal(key, (2,))
        return state.replace(extras={"state": 100 + 50 * noise[0], "goal": jnp.sign(noise[1])})

    def observe(self, state):
        return {"state": state.extras["state"], "goal": state.extras["goal"]}

    def reward(self, before, action, after):
        obs = jnp.array([before.extras["state"], before.extras["goal"]])
        return 100 - 100 * (action[0] - self.best_action(obs)) ** 2

    def diverged(self, state):
        return state.step_count == self.blow_up_at

    def update(self, state, key):
        return state.replace(extras=state.extras | {"state": 100 + 50 * jax.random.normal(key)})

    def log_metrics(self, state):
        return {"action": state.action[0]}


class Constant(Probe, name="constant"):
    """A constant observation and a reward of 1. Each episode draws how long it may last."""

    unnormalized_groups = ("one",)
    lifetimes: tuple[int, ...] = (10**6,)

    def start(self, state, key):
        return state.replace(extras={"lifetime": jax.random.choice(key, jnp.array(self.lifetimes))})

    def observe(self, state):
        return {"one": 1}

    def reward(self, before, action, after):
        return 1

    def terminated(self, state):
        return state.step_count == state.extras["lifetime"]


class Field(Probe, name="field"):
    """Drift about a plane.

    The action is the velocity, and the reward is its x times the goal, which is +-1. Like the Ant,
    it observes its velocity and not where it is.
    """

    action_size = 2

    def start(self, state, key):
        goal = jax.random.rademacher(key, (), jnp.float32)
        return state.replace(extras={"xy": jnp.zeros(2), "goal": goal})

    def simulate(self, state, action):
        return state.replace(extras=state.extras | {"xy": state.extras["xy"] + action})

    def observe(self, state):
        return {"velocity": state.action, "goal": state.extras["goal"]}

    def reward(self, before, action, after):
        return action[0] * after.extras["goal"]

    def position(self, state):
        return state.extras["xy"]


def on_field(objective="mi", learner="ppo", **settings):
    """Settings for four skills on the field."""
    discovery = {"objective": objective, "skills": 4, "features": "xy"}
    discovery |= {"hidden": [16], "learning_rate": 0.01}
    sac = {"envs": 8, "rollout_steps": 8, "gradient_steps": 8, "replay_batch": 32}
    given = {"discovery": discovery, "sac": sac | {"buffer_size": 400}, "task.name": "field"}
    return flatten(given) | {"learner": learner} | flatten(settings)


class Crossing(Probe, name="crossing"):
    """Go, but not at a red light.

    The reward is the action. An action above 0 has a cost if the light is red, as half are.
    """

    def start(self, state, key):
        return state.replace(extras={"red": jax.random.bernoulli(key)})

    def observe(self, state):
        return {"red": state.extras["red"], "goal": 1}

    def reward(self, before, action, after):
        return action[0]

    def cost(self, state):
        return state.extras["red"] & (state.action[0] > 0)

    def update(self, state, key):
        return self.start(state, key)


def at_crossing(**settings):
    """Settings that learn it."""
    given = {"task.name": "crossing", "steps": 6400, "eval.every": 6400, "ppo.gamma": 0.5}
    return given | {"ppo.learning_rate": 0.01, "safety.cost_limit": 0} | flatten(settings)


class Ledge(Field, name="ledge"):
    """The field, where going north earns a little and has a cost."""

    def reward(self, before, action, after):
        return super().reward(before, action, after) + 0.3 * action[1]

    def cost(self, state):
        return state.action[1] > 0.2


def allow_ignored_settings():
    """Let every method train from small.toml and our other tiny sizes."""
    launch.refuse_ignored_settings = lambda plan: None


def environment(task, engine="native", pool=Pool.TRAINING, **settings):
    """Build a task, which is a name or a class, with those of its own settings."""
    return make_environment(task_config(task_name(task), engine, settings).task, engine, pool)


def config(**settings):
    return Request.read(SMALL, settings).new_config(lambda: False)


def plain(policy, normalize, spaces, skills=None):
    return Agent(
        spaces, [PolicyLayer(policy=policy, normalize=normalize, spaces=spaces, skills=skills)]
    )


def trainer(config, env=None, axis_name=None):
    """Return a `Trainer` as training builds it.

    Its `init` takes only a key, and its `update` only a state and the updates that are left.
    """
    scheme = scheme_of(config, Sources.open(config).by_key())
    env = env or make_environment(config.task, "native")
    stack = scheme.stack(env.spaces)
    made = Trainer(scheme.course(env, stack.agent), axis_name)
    arrays = made.course.arrays()
    made.init = functools.partial(made.init, given=stack.given, arrays=arrays)
    made.update = functools.partial(made.update, arrays=arrays)
    return made


def random_arrays(shapes, seed=0):
    random = np.random.default_rng(seed)
    arrays = {name: np.float32(random.normal(0, 0.5, shape)) for name, shape in shapes.items()}
    return arrays | {name: 1 + x**2 for name, x in arrays.items() if name.endswith("/var")}


def train(out, **settings):
    return mcpjax.train(SMALL, out, **settings)


def start(*arguments, program=("-m", "tests.probes"), env=None, **options):
    """Start the command line in a new process."""
    return subprocess.Popen(
        [sys.executable, *program, *map(str, arguments)],
        env=os.environ | {"PYTHONPATH": str(ROOT)} | (env or {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        **options,
    )


def command(*arguments, **options):
    process = start(*arguments, **options)
    stdout, stderr = process.communicate(timeout=600)
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


def arrays(run, which="latest"):
    """A stored policy's weights and statistics, as bytes."""
    with np.load(Path(run, "policies", f"{which}.npz")) as archive:
        return {name: archive[name].tobytes() for name in archive if name != "score"}


def as_seed(run, to, seed):
    """Copy a run, as if it had been trained with another seed."""
    config = Path(shutil.copytree(run, to), "config.toml")
    config.write_text(re.sub(r"\nseed = \d+\n", f"\nseed = {seed}\n", config.read_text()))
    manifest = Path(to, "run.json")
    manifest.write_text(re.sub(r'"seed": \d+,', f'"seed": {seed},', manifest.read_text()))


def contents(folder):
    """Every file under `folder`, as bytes."""
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


if __name__ == "__main__":
    allow_ignored_settings()
    sys.exit(main())
