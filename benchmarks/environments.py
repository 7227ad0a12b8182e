"""Steps/s of the Ant under random actions, for someone with a trainer of their own.

All step Gymnasium's model and observe its contact forces, with rewards and resets. They take turns.
"""

import statistics
import time
from collections.abc import Callable

import gymnasium
import jax
import numpy as np

import mcpjax
from benchmarks import machine

ENVS, TURNS, SECONDS = 256, 5, 1.5
LIKE_V5 = {"headings": [0], "observe_heading": False, "contact_forces": True}
Stepper = Callable[[], int]
"""It gives the steps that it took."""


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
    # Gymnasium's workers are forks, so they come before JAX starts.
    theirs = {
        f"Ant-v5, {mode}, {count} environments": gymnasium.make_vec("Ant-v5", count, mode)
        for mode, count in (("async", 2), ("async", 8), ("sync", 16))
    }
    print(machine.describe())
    ours = {
        f"mcpjax/ant-v0, {count} environments": gymnasium.make_vec(
            "mcpjax.envs:mcpjax/ant-v0", count, **LIKE_V5
        )
        for count in (16, ENVS)
    }
    steppers = {name: through_gymnasium(envs) for name, envs in (theirs | ours).items()}
    steppers[f"mcpjax.Env in a scan, {ENVS} environments"] = scanned()
    for stepper in steppers.values():
        stepper()
    turns = [[rate(stepper) for stepper in steppers.values()] for _ in range(TURNS)]
    for name, rates in zip(steppers, zip(*turns, strict=True), strict=True):
        print(f"| {name} | {statistics.median(rates):,.0f} |")
    for envs in theirs.values():
        envs.close()


if __name__ == "__main__":
    main()
