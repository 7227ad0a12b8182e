"""Ways to drive a `Trainer` without a run folder, and to make a run repeat its updates."""

import functools
import shutil

import jax
import numpy as np

from mcpjax.learning.rollout import as_numbers
from mcpjax.learning.trainer import Trainer
from mcpjax.methods import scheme_of
from mcpjax.task.engines import make_environment

KEY = jax.random.PRNGKey(0)


def trainer_of(config, agent, given):
    """Return what `probes.trainer` does, but for an agent and arrays that were made by hand."""
    made = Trainer(scheme_of(config).course(make_environment(config.task, "native"), agent))
    arrays = made.course.arrays()
    made.init = functools.partial(made.init, given=given, arrays=arrays)
    made.update = functools.partial(made.update, arrays=arrays)
    return made


def collect(trainer, state, layer="policy"):
    """Return the rollout of one update."""
    course = trainer.course
    decisions = course.steps_per_update // course.batch.envs // (course.phases[layer].hold or 1)
    return trainer.collector(layer, course.env).collect(state.params, state.envs, decisions)[1]


def trained(trainer, updates):
    """Return the last state, and the metrics of each update."""
    update, state, rows = jax.jit(trainer.update), jax.jit(trainer.init)(KEY), []
    for left in reversed(range(updates)):
        state, metrics = update(state, np.float32(left))
        rows.append(as_numbers(jax.device_get(metrics)))
    return state, rows


def act(agent, params, obs, key=None, skill=None):
    """Return the actions at the start of an episode, and what the agent reports."""

    @jax.jit
    def first_step(params, obs):
        given = agent.initial_memories(len(obs)), agent.spaces.split(obs), np.ones(len(obs), bool)
        return agent.act(params, *given, key, skill)[::2]

    return jax.device_get(first_step(params, np.float32(obs)))


def rewind(run):
    """Leave a run only the checkpoint of its first update."""
    shutil.rmtree(run.path / f"checkpoints/{run.metrics[-1]['step']}")
    (run.path / "policies/latest.npz").unlink()
    assert any((run.path / "checkpoints").iterdir())
