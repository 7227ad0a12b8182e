"""Steps per second of the Ant under random actions, for someone with a trainer of their own.

All step Gymnasium's model and observe its contact forces, with rewards and resets. They take turns.
EnvPool is installed in an environment of its own.
"""

import argparse
import functools
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import gymnasium
import jax
import numpy as np

import mcpjax
from benchmarks import process, tables
from benchmarks.race.__main__ import python_of

ENVS, TURNS, SECONDS = 256, 5, 1.5
LIKE_V5 = {"headings": [0], "observe_heading": False, "contact_forces": True}
ENVPOOL = """
import envpool, numpy, os, time
envs = envpool.make("Ant-v5", env_type="gymnasium", num_envs=256, num_threads=os.cpu_count())
envs.reset()
actions = numpy.random.default_rng(0).uniform(-1, 1, (70, 256, 8))
for step, action in enumerate(actions):
    began = time.perf_counter() if step <= 20 else began
    envs.step(action)
print(50 * 256 / (time.perf_counter() - began))
"""
Stepper = Callable[[], int]
"""It returns the number of steps that it took."""


def through_gymnasium(envs: gymnasium.vector.VectorEnv) -> Stepper:
    random, _ = np.random.default_rng(0), envs.reset(seed=0)
    return lambda: len(envs.step(random.uniform(-1, 1, (envs.num_envs, 8)).astype(np.float32))[0])


def scanned() -> Stepper:
    env, keys = mcpjax.Env("ant", **LIKE_V5), jax.random.split(jax.random.key(0), ENVS)
    states = [jax.vmap(env.reset)(keys)]

    def step(state, key):
        state = jax.vmap(env.step)(state, jax.random.uniform(key, (ENVS, 8), minval=-1))
        return state, (state.obs, state.reward)

    collect = jax.jit(lambda state: jax.lax.scan(step, state, keys[:50]))

    def some() -> int:
        states[0], (_, rewards) = jax.block_until_ready(collect(states[0]))
        return rewards.size

    return some


def rate(stepper: Stepper) -> float:
    began, steps = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - began) < SECONDS:
        steps += stepper()
    return steps / elapsed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--environments", type=Path, default=Path("runs/peers"))
    tables.add_out_flag(parser)
    arguments = parser.parse_args()
    python = python_of("rl_games", arguments.environments.absolute())
    # Gymnasium's workers are forks, so they come before JAX starts.
    vectors = {
        f"Gymnasium's `Ant-v5`, {mode}": gymnasium.make_vec("Ant-v5", count, mode)
        for mode, count in (("async", 8), ("sync", 16))
    }
    for count, batch in (16, "a small"), (ENVS, "a large"):
        envs = gymnasium.make_vec("mcpjax.envs:mcpjax/ant-v0", count, **LIKE_V5)
        vectors[f"`mcpjax/ant-v0`, {batch} batch"] = envs
    steppers = {(name, x.num_envs): through_gymnasium(x) for name, x in vectors.items()}
    steppers["`mcpjax.Env` in a `scan`", ENVS] = scanned()
    timers = {("EnvPool", ENVS): lambda: float(process.measured(python, "-c", ENVPOOL).stdout)}
    for row, stepper in steppers.items():
        stepper()
        timers[row] = functools.partial(rate, stepper)
    turns = [[timer() for timer in timers.values()] for _ in range(TURNS)]
    file = arguments.out / "environments.json"
    for (name, count), rates in zip(timers, zip(*turns, strict=True), strict=True):
        metrics = {"environments": count, "steps/s": statistics.median(rates)}
        tables.record(file, "benchmarks.environments", name, metrics)
    for envs in vectors.values():
        envs.close()
    print(tables.markdown(file))


if __name__ == "__main__":
    main()
