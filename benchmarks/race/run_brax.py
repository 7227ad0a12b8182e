"""Brax in the race."""

import functools

import jax

from benchmarks.race.brax_ant import train_ant
from benchmarks.race.referee import Referee

referee = Referee("brax", "jax", "mujoco-mjx")


@functools.partial(jax.jit, static_argnums=0)
def act(make_policy, params, obs):
    return make_policy(params, deterministic=True)(obs[:, :27], jax.random.PRNGKey(0))[0]


def watch(steps, make_policy, params):
    if steps:
        referee.after_update(steps, functools.partial(act, make_policy, params))


train_ant(referee.entry["config"], referee.entry["seed"], watch)
referee.finish()
