"""The arm's tasks under the teacher `arm` and under random actions, and their speed.

The teacher only stacks bricks, so `scripted` leaves out place-cradle. `speed` compares with
dm_control, which has no wheel for Python 3.13.
"""

import argparse
import os
import time

import jax
import numpy as np

from benchmarks import machine
from mcpjax.config.settings import task_config
from mcpjax.learning.teacher import from_script
from mcpjax.task.engines import make_environment
from mcpjax.task.environment import Environment, Pool
from mcpjax.task.episodes import advance, begin_all, episode_keys, play

ORIGINALS = {
    "stack-2-bricks": "stack_2_bricks_features",
    "place-cradle": "place_cradle_features",
    "reassemble-3-bricks": "reassemble_3_bricks_fixed_order_features",
}
SEED = 100
KEY = jax.random.key(SEED)


def environment(name: str, engine: str) -> Environment:
    return make_environment(task_config(name, engine, {}).task, engine, Pool.TEST)


def scripted(name: str, engine: str, episodes: int) -> str:
    env = environment(name, engine)
    teacher = from_script("arm", env.spaces)

    def act(memory, states):
        return *teacher.act(memory, states.obs, states.length == 0), {}

    @jax.jit
    def demonstrate(keys):
        return play(env, act, None, begin_all(env, keys), env.episode_steps)[0]

    with jax.default_matmul_precision("highest"):
        stats = demonstrate(episode_keys(SEED, episodes))
    successes = int(stats.totals["success"].sum())
    return f"{successes} of {episodes} succeed | return {stats.total_reward.mean():.1f}"


def random_player(name: str, engine: str, episodes: int):
    """Compile whole episodes of uniformly random actions, with resets and observations."""
    env = environment(name, engine)
    high = np.tile(np.float32(env.spaces.action_high), (episodes, 1))

    def step(states, key):
        action = jax.random.uniform(key, high.shape, minval=-high, maxval=high)
        states, taken = advance(env, states, action)
        return states, taken.outcome._replace(obs=None)

    def play_all(key):
        states = begin_all(env, episode_keys(SEED, episodes))
        return jax.lax.scan(step, states, jax.random.split(key, env.episode_steps))[1]

    return jax.jit(play_all).lower(KEY).compile()


def random(name: str, engine: str, episodes: int) -> str:
    steps = random_player(name, engine, episodes)(KEY)
    return (
        f"{steps.reward.size:,} steps | {steps.diverged.sum()} diverged | "
        f"{steps.overflowed.sum()} overflowed | return {steps.reward.sum(axis=0).mean():.1f} | "
        f"{int(steps.metrics['success'].sum())} succeed"
    )


def speed(name: str, engine: str, episodes: int) -> str:
    """dm_control steps on one core, so its figure is multiplied by the number of cores."""
    os.environ["MUJOCO_GL"] = "disable"
    from dm_control import manipulation

    player, began = random_player(name, engine, episodes), time.perf_counter()
    ours = jax.block_until_ready(player(KEY)).reward.size / (time.perf_counter() - began)
    env, generator, count = (
        manipulation.load(ORIGINALS[name], seed=0),
        np.random.default_rng(0),
        1000,
    )
    limits, began = env.action_spec(), time.perf_counter()
    for _ in range(count):
        env.step(generator.uniform(limits.minimum, limits.maximum))
    theirs = os.cpu_count() * count / (time.perf_counter() - began)
    return f"{ours:,.0f} steps/s | dm_control {theirs:,.0f} | {ours / theirs:.1f} times"


def main() -> None:
    measures = {measure.__name__: measure for measure in (scripted, random, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("--tasks", nargs="+", choices=ORIGINALS, default=list(ORIGINALS))
    parser.add_argument("--engine", choices=("native", "vector", "mjx", "warp"), default="native")
    parser.add_argument("--episodes", type=int, default=256)
    arguments = parser.parse_args()
    print(machine.describe(), flush=True)
    for name in arguments.tasks:
        if (arguments.measure, name) == ("scripted", "place-cradle"):
            continue
        figures = measures[arguments.measure](name, arguments.engine, arguments.episodes)
        print(f"| {name} | {arguments.engine} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
