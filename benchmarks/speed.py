"""Where an update's time goes, and how speed and memory grow with the batch, the run and seeds.

Flags that are not listed here go to `mcpjax train`.
"""

import argparse
import functools
import itertools
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import jax

import mcpjax
from benchmarks import machine, process
from mcpjax.agents.dense import fused_layers, network_precision
from mcpjax.lanes import lowering
from mcpjax.learning.trainer import Trainer
from mcpjax.methods import scheme_of
from mcpjax.physics.choice import compiler_options
from mcpjax.runs.checkpoints import load_checkpoint
from mcpjax.runs.folder import RunFolder
from mcpjax.task.engines import choose_engine
from mcpjax.task.environment import Pool
from mcpjax.task.episodes import advance

Train = Callable[..., tuple[Path, process.Finished]]
KEY = jax.random.PRNGKey(0)
ROUNDS = 30
UPDATE = 16_384
"""The steps in one of `ant-mcp`'s."""


def rate(out: Path, since: int = 0) -> float:
    """Steps/s by the wall clock, from the end of an update: logging and saving are in it."""
    first, *_, last = mcpjax.Run(out).metrics[since:]
    return (last["step"] - first["step"]) / (last["wall_time"] - first["wall_time"])


def split(train: Train) -> None:
    """The parts of an update are timed in turn, on a state from which the Ant walks."""
    out, _ = train("ant-mcp", "--steps", "1M")
    config = mcpjax.Run(out).config
    env, engine, *_ = choose_engine(config.task, config.engine, Pool.TRAINING)
    scheme = scheme_of(config)
    agent = scheme.stack(env.spaces).agent
    trainer = Trainer(scheme.course(env, agent))
    arrays = trainer.course.arrays()
    new = functools.partial(trainer.init, KEY, {}, arrays)
    state = jax.device_put(load_checkpoint(RunFolder(out), jax.eval_shape(new), new).state)
    collect = jax.jit(trainer.collector("policy", env).collect, static_argnums=2)
    _, taken = collect(state.params, state.envs, config.ppo.rollout_steps)

    def physics(episodes, actions):
        return jax.lax.scan(functools.partial(advance, env), episodes, actions)

    def inference(params, inputs):
        def choose(obs):
            first, memories = state.envs.episodes.length == 0, state.envs.memories
            return agent.act(params, memories, env.spaces.split(obs), first, KEY)[0]

        return jax.lax.map(choose, inputs)

    def learning(params, learner, rollout):
        return trainer.learners["policy"].update(
            params, learner, rollout, 9.0, itertools.repeat(KEY)
        )

    parts = {
        "physics, with rewards and resets": (physics, state.envs.episodes, taken.steps.action),
        "inference": (inference, state.params, taken.steps.obs),
        "learning": (learning, state.params, state.learners["policy"], taken),
        "the whole update": (trainer.update, state, 9.0, arrays),
    }

    def as_in_training(part, *arguments):
        with network_precision(config.precision), fused_layers():
            lowered = lowering.lower(jax.jit(part).trace(*arguments))
        return functools.partial(lowered.compile(compiler_options(engine)), *arguments)

    calls = [as_in_training(*part) for part in parts.values()]
    rounds = [[_seconds(call) for call in calls] for _ in range(ROUNDS)]
    times = list(map(statistics.median, zip(*rounds, strict=True)))
    for name, seconds in zip(parts, times, strict=True):
        print(f"| {name} | {1000 * seconds:.0f} ms | {seconds / times[-1]:.0%} |")
    alone, training = scheme.steps_per_update / times[0], rate(out, since=-30)
    print(
        f"Physics alone: {alone:,.0f} steps/s. Training: {training:,.0f}, {training / alone:.0%}."
    )


def engines(train: Train) -> None:
    """Whole training with the same settings. The runs take turns, and start from a walking Ant."""
    rates: dict[str, list[float]] = {"vector": [], "native": []}
    for _ in range(3):
        for engine, updates in (("vector", 40), ("native", 7)):
            flags = "--engine", engine, "--steps", updates * UPDATE, "--init", "pretrained:ant-mcp"
            rates[engine].append(rate(train("ant-mcp", *flags)[0], since=2))
    for engine, each in rates.items():
        print(f"| {engine} | {statistics.median(each):,.0f} | {[round(x) for x in each]} |")
    print(f"Ratio: {statistics.median(rates['vector']) / statistics.median(rates['native']):.1f}")


def growth(train: Train) -> None:
    for envs, steps in ((512, "1.5M"), (5120, "1.5M")):
        out, finished = train("ant-mcp", "--ppo.envs", envs, "--steps", steps)
        print(f"| {envs} | {steps} | {rate(out):,.0f} | {finished.peak_gb:.2f} GB |", flush=True)


def seeds(train: Train) -> None:
    """The runs in turn share a compilation cache, as a user's would."""
    together = train("car-skills", "--seeds", 8)[1].seconds
    print(f"8 seeds in one program: {together:.0f} s", flush=True)
    in_turn = sum(train("car-skills", "--seed", seed)[1].seconds for seed in range(8))
    print(f"8 runs in turn: {in_turn:.0f} s")


def _seconds(call: Callable[[], object]) -> float:
    began = time.perf_counter()
    jax.block_until_ready(call())
    return time.perf_counter() - began


def main() -> None:
    measures = {measure.__name__: measure for measure in (split, engines, growth, seeds)}
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("measure", choices=measures)
    arguments, flags = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as scratch:

        def train(*given: object) -> tuple[Path, process.Finished]:
            out = Path(tempfile.mkdtemp(dir=scratch))
            quiet = ("--out", out, "--eval.every", 0, "--log.progress", "false")
            return out, process.train(*given, *quiet, *flags, cache=scratch)

        measures[arguments.measure](train)
    # Last, since it takes the accelerator's memory.
    print(machine.describe())


if __name__ == "__main__":
    main()
