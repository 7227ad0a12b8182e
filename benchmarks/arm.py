"""The arm's tasks under a script and under random actions, and their speed against dm_control's.

`speed` needs dm_control, which has no wheel for Python 3.13.
"""

import argparse
import functools
import os
import time

import jax
import numpy as np

from benchmarks import arm_script, machine
from mcpjax.config.catalogue import TASK_CONFIGS
from mcpjax.task.episodes import advance_all, begin_all
from mcpjax.task.engines import make_task

ORIGINALS = {
    "stack-2-bricks": "stack_2_bricks_features",
    "place-cradle": "place_cradle_features",
    "reassemble-3-bricks": "reassemble_3_bricks_fixed_order_features",
}
KEY = jax.random.key(100)


def scripted(name: str, engine: str, episodes: int) -> str:
    task = make_task(TASK_CONFIGS[name](), engine)
    play = jax.jit(jax.vmap(functools.partial(arm_script.play, name, task)))
    _, steps = play(jax.random.split(KEY, episodes))
    successes = int(steps.metrics["success"].sum())
    return f"{successes} of {episodes} succeed | return {steps.reward.sum(axis=1).mean():.1f}"


def random_player(name: str, engine: str, episodes: int):
    """Compiled: whole episodes of uniformly random actions, with resets and observations."""
    task = make_task(TASK_CONFIGS[name](), engine)
    high = np.tile(np.float32(task.spaces.action_high), (episodes, 1))

    def step(states, keys):
        action = jax.random.uniform(keys[0], high.shape, minval=-high, maxval=high)
        states, taken = advance_all(task, states, action, keys[1])
        return states, taken.outcome._replace(obs=None)

    def play(key):
        keys = jax.random.split(key, (task.episode_steps + 1, 2))
        return jax.lax.scan(step, begin_all(task, episodes, keys[0, 0]), keys[1:])[1]

    return jax.jit(play).lower(KEY).compile()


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

    play, began = random_player(name, engine, episodes), time.perf_counter()
    ours = jax.block_until_ready(play(KEY)).reward.size / (time.perf_counter() - began)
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
        figures = measures[arguments.measure](name, arguments.engine, arguments.episodes)
        print(f"| {name} | {arguments.engine} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
