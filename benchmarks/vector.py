"""The vector engine beside MuJoCo C on each model, and beside EnvPool on the Ant."""

import argparse
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import jax
import numpy as np

import mcpjax
from benchmarks import machine, process
from benchmarks.race.__main__ import python_of
from benchmarks.robots import ROBOTS, Robot
from mcpjax.lanes import lowering
from mcpjax.lanes.cpu import host
from mcpjax.physics import agreement
from mcpjax.physics.choice import make_engine

STATES, TOLERANCE, ROUNDS = 2048, 1e-4, 15
ENVPOOL = """
import envpool, numpy, os, time
envs = envpool.make("Ant-v5", env_type="gymnasium", num_envs=256, num_threads=os.cpu_count())
envs.reset()
actions = numpy.random.default_rng(0).uniform(-1, 1, (120, 256, 8))
for step, action in enumerate(actions):
    began = time.perf_counter() if step <= 20 else began
    envs.step(action)
print(100 * 256 / (time.perf_counter() - began))
"""


def seconds(call: Callable[[], object], repeats: int = 1) -> float:
    began = time.perf_counter()
    for _ in range(repeats):
        jax.block_until_ready(call())
    return (time.perf_counter() - began) / repeats


def drivers(name: str) -> Iterator[tuple[str, agreement.Driver | None, int | None]]:
    """What chooses the actions, and the length of its episodes if that is not the robot's."""
    yield name, None, None
    if name == "ant":
        policy = mcpjax.load("pretrained:ant-mcp", seed=0)

        def run(data, random):
            return policy.predict(np.r_[data.qpos[2:], data.qvel, 1, 0])[0]

        yield "ant, running", run, 500


def compare(title: str, robot: Robot, control: agreement.Driver | None) -> None:
    """One control step from each state that MuJoCo C visited, in a random order."""
    model, substeps, episode_steps, start = robot._replace(model=agreement.converged(robot.model))
    cases = agreement.record(model, substeps, STATES, episode_steps, start, control)
    order = np.random.default_rng(0).permutation(STATES)
    before, ctrl, after = jax.tree.map(lambda x: x[order], cases[:3])

    def stepper(engine):
        step = jax.jit(jax.vmap(make_engine(engine, model, substeps, 0).step))
        return lambda: step(before, ctrl)[0].qpos

    def close(qpos):
        errors = np.abs(np.asarray(vector()) - qpos).max(axis=1)
        return f"{np.mean(errors <= TOLERANCE):.2%} (at most {errors.max():.0e})"

    vector, native = stepper("vector"), stepper("native")
    agreed, _ = close(after.qpos), native()
    # In turns and for about as long, so that a machine whose speed drifts is the same for both.
    rounds = [(seconds(vector, 16), seconds(native)) for _ in range(ROUNDS)]
    ours, theirs = (STATES / statistics.median(times) for times in zip(*rounds, strict=True))
    print(f"| {title} | {ours:,.0f} | {theirs:,.0f} | {ours / theirs:.1f} | {agreed} |", flush=True)


def models(arguments: argparse.Namespace) -> None:
    for name in arguments.models:
        robot = ROBOTS[name]()
        for title, control, steps in drivers(name):
            compare(title, robot._replace(episode_steps=steps or robot.episode_steps), control)


def envpool(arguments: argparse.Namespace) -> None:
    """256 whole environments under random actions: observations, rewards and resets too."""
    python = python_of("rl_games", arguments.environments.absolute())
    env, key = mcpjax.Env("ant", engine="vector", contact_forces=True), jax.random.PRNGKey(0)

    def step(states, key):
        states = jax.vmap(env.step)(states, jax.random.uniform(key, (256, 8), minval=-1))
        return states, (states.obs, states.reward)

    def play(states):
        return jax.lax.scan(step, states, jax.random.split(key, 120))

    start = jax.vmap(env.reset)(jax.random.split(key, 256))
    compiled = lowering.lower(jax.jit(play).trace(start)).compile()
    rounds = [
        (
            120 * 256 / seconds(lambda: compiled(start), 10),
            float(process.measured(python, "-c", ENVPOOL).stdout),
        )
        for _ in range(3)
    ]
    ours, theirs = map(statistics.median, zip(*rounds, strict=True))
    print(f"{ours:,.0f} steps/s against EnvPool's {theirs:,.0f}: {ours / theirs:.1f} times")


def main() -> None:
    measures = {measure.__name__: measure for measure in (models, envpool)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("--models", nargs="+", choices=ROBOTS, default=list(ROBOTS))
    parser.add_argument("--environments", type=Path, default=Path("runs/peers"))
    arguments = parser.parse_args()
    print(f"{machine.describe()}; {host().vectors[0]}", flush=True)
    measures[arguments.measure](arguments)


if __name__ == "__main__":
    main()
