"""Tiny tasks with known answers. `python -m tests.probes` is the command line with them added."""

import dataclasses
import functools
import os
import shutil
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

import mcpjax
from mcpjax import launch
from mcpjax.agents.agent import Agent
from mcpjax.agents.policy import Policy
from mcpjax.cli.main import main
from mcpjax.config.request import Request
from mcpjax.config.settings import flatten
from mcpjax.config.tasks import TASK_CONFIGS, TaskConfig
from mcpjax.runner.initial import starting_point
from mcpjax.spaces import Group, Spaces
from mcpjax.storage.sources import Sources
from mcpjax.tasks.registry import TASKS
from mcpjax.tasks.task import Plane, TimeStep
from mcpjax.training.trainer import Trainer

ROOT = Path(__file__).parent.parent
SMALL = Path(__file__).with_name("small.toml")
UPDATE = 64
"""Steps in one update of small.toml."""
CONSTANT = {"schedule": "constant"}


@dataclasses.dataclass(frozen=True)
class TargetConfig(TaskConfig):
    """Answer a badly scaled observation."""

    name: str = "target"
    blow_up_at: int = 0
    """The step of each episode at which the reward becomes NaN; 0 for never."""


class Target:
    """The state has mean 100 and std 50, the goal is +-1, and the best action follows from both."""

    spaces = Spaces(
        (Group("state", 1), Group("goal", 1, normalize=False, goal=True)), (-1.0,), (1.0,)
    )

    def __init__(self, config, engine="native"):
        self.episode_steps, self._blow_up_at = config.episode_steps, config.blow_up_at

    @staticmethod
    def best_action(obs):
        return 0.5 * obs[..., 1] + 0.2 * (obs[..., 0] - 100) / 50

    def reset(self, key):
        noise = jax.random.normal(key, (2,))
        obs = jnp.array([100 + 50 * noise[0], jnp.sign(noise[1])])
        return (obs, jnp.int32(0)), obs

    def step(self, state, action, key):
        obs, steps = state[0], state[1] + 1
        reward = 100 - 100 * (action[0] - self.best_action(obs)) ** 2
        reward = jnp.where(steps == self._blow_up_at, jnp.nan, reward)
        obs = obs.at[0].set(100 + 50 * jax.random.normal(key))
        return (obs, steps), TimeStep(obs, reward, jnp.array(False), {"action": action[0]})


class Constant:
    """A constant observation and a reward of 1. Each episode draws how long it may last."""

    spaces = Spaces((Group("one", 1, normalize=False),), (-1.0,), (1.0,))

    def __init__(self, episode_steps, lifetimes=(10**6,)):
        self.episode_steps, self._lifetimes = episode_steps, lifetimes

    def reset(self, key):
        return jax.random.choice(key, jnp.array(self._lifetimes)), jnp.ones(1)

    def step(self, left, action, key):
        return left - 1, TimeStep(jnp.ones(1), jnp.float32(1), left == 1, {})


@dataclasses.dataclass(frozen=True)
class FieldConfig(TaskConfig):
    """Drift about a plane."""

    name: str = "field"


class Field:
    """The action is the velocity, and the reward is its x times the goal, which is +-1.

    Like the Ant, it observes its velocity and not where it is.
    """

    groups = (Group("velocity", 2), Group("goal", 1, normalize=False, goal=True))
    spaces = Spaces(groups, (-1.0, -1.0), (1.0, 1.0))
    plane = Plane(("x", "y"), cell=(1.0, 1.0), feature="xy")

    def __init__(self, config, engine="native"):
        self.episode_steps = config.episode_steps

    def reset(self, key):
        goal = jax.random.rademacher(key, (1,), jnp.float32)
        return (jnp.zeros(2), goal), jnp.concatenate([jnp.zeros(2), goal])

    def step(self, state, action, key):
        xy, goal = state
        obs = jnp.concatenate([action, goal])
        return (xy + action, goal), TimeStep(obs, action[0] * goal[0], jnp.array(False), {})

    def locate(self, state):
        return state[0]


def on_field(objective="mi", learner="ppo", **settings):
    """Settings for four skills on the field."""
    discovery = {"objective": objective, "learner": learner, "skills": 4, "features": "xy"}
    discovery |= {"hidden": [16], "learning_rate": 0.01}
    sac = {"envs": 8, "rollout_steps": 8, "gradient_steps": 8, "replay_batch": 32}
    given = {"discovery": discovery, "sac": sac | {"buffer_size": 400}, "task.name": "field"}
    return flatten(given) | flatten(settings)


@dataclasses.dataclass(frozen=True)
class CrossingConfig(TaskConfig):
    """Go, but not at a red light."""

    name: str = "crossing"

    @property
    def has_cost(self):
        return True


class Crossing:
    """The reward is the action. An action above 0 has a cost if the light is red, as half are."""

    groups = (Group("red", 1), Group("goal", 1, normalize=False, goal=True))
    spaces = Spaces(groups, (-1.0,), (1.0,))

    def __init__(self, config, engine="native"):
        self.episode_steps = config.episode_steps

    def reset(self, key):
        obs = jnp.array([jax.random.bernoulli(key), 1.0])
        return obs, obs

    def step(self, state, action, key):
        _, obs = self.reset(key)
        return obs, TimeStep(obs, action[0], jnp.array(False), {"cost": state[0] * (action[0] > 0)})


def at_crossing(**settings):
    """Settings that learn it."""
    given = {"task.name": "crossing", "steps": 6400, "eval.every": 6400, "ppo.gamma": 0.5}
    return given | {"ppo.learning_rate": 0.01, "safety.cost_limit": 0} | flatten(settings)


@dataclasses.dataclass(frozen=True)
class LedgeConfig(CrossingConfig):
    """Drift along a ledge, and not over it."""

    name: str = "ledge"


class Ledge(Field):
    """The field, where going north earns a little and has a cost."""

    def step(self, state, action, key):
        state, step = super().step(state, action, key)
        cost = jnp.float32(action[1] > 0.2)
        return state, step._replace(reward=step.reward + 0.3 * action[1], metrics={"cost": cost})


def register():
    """Add the probe tasks, and let every method train from small.toml and our other tiny sizes."""
    launch.refuse_ignored_settings = lambda request, plan: None
    TASK_CONFIGS["ledge"], TASKS["ledge"] = LedgeConfig, Ledge
    TASK_CONFIGS["crossing"], TASKS["crossing"] = CrossingConfig, Crossing
    TASK_CONFIGS["field"], TASKS["field"] = FieldConfig, Field
    TASK_CONFIGS["target"], TASKS["target"] = TargetConfig, Target


def config(**settings):
    return Request.read(SMALL, settings).new_config(lambda: False)


def plain(policy, normalize, spaces, skills=None):
    return Agent(spaces, [Policy(policy=policy, normalize=normalize, spaces=spaces, skills=skills)])


def trainer(config, task=None, axis_name=None):
    """As training builds it. Its `init` has the arrays of other runs already."""
    task = task or TASKS[config.task.name](config.task, "native")
    agent, given, *_ = starting_point(config, task.spaces, Sources.open(config))
    method = Trainer(config, task, agent, axis_name)
    method.init = functools.partial(method.init, given=given)
    return method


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
    config.write_text(config.read_text().replace("\nseed = 0\n", f"\nseed = {seed}\n"))
    manifest = Path(to, "run.json")
    manifest.write_text(manifest.read_text().replace('"seed": 0,', f'"seed": {seed},'))


def contents(folder):
    """Every file under `folder`, as bytes."""
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


if __name__ == "__main__":
    register()
    sys.exit(main())
