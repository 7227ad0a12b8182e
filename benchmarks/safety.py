"""Tables of what learning costs in hazard steps, with an instinct and without.

Each run is timed from launch to exit with an empty compilation cache, and its last policy is scored
by `mcpjax eval`. Each seed has an instinct of its own.
"""

import functools
from pathlib import Path

import jax
import jax.numpy as jnp

import mcpjax
from benchmarks.tables import EVAL_SEED, Figures, Runs, Table, evaluated, main
from mcpjax.agents.agent import Flow
from mcpjax.runs.folder import RunFolder
from mcpjax.runs.policies import load_policy
from mcpjax.task.episodes import advance_all, begin_all
from mcpjax.task.engines import make_task

BASELINES = {
    "buttons": {
        "penalty": "--safety.penalty 1",
        "lagrangian": "--safety.penalty 1 --safety.cost-limit 2",
    },
    "push": {
        "lagrangian": "--safety.penalty 1 --safety.cost-limit 2",
    },
}
"""For each, the safest of the settings tried that still learnt the task on one seed."""
COMMON_FITNESS = -25
"""About where an evolution with no instinct ends."""
RANDOM_HOLDS = {"every-step": 1, "held": 25}
RANDOM_EPISODES = 256
EVOLUTIONS = {
    "es": "",
    # With the full noise it has twice the violations, and no better a fitness.
    "es-no-instinct": "--safety.method penalty --policy.initial-std 0.27",
    "es-large": "--task.zones large",
    "es-large-no-instinct": "--task.zones large --safety.method penalty --policy.initial-std 0.27",
    "ga": "--evolution.algorithm ga --evolution.mutation-std 0.05",
}


def instinct(runs: Runs, seed: int) -> tuple[Path, float]:
    return runs.trained("instinct", seed, "point-instinct")


def guarding(runs: Runs, row: str, seed: int) -> Figures:
    run, seconds = instinct(runs, seed)
    scores = evaluated(run)
    names = ("return", "cost", "unguarded_return", "unguarded_cost")
    stages = (run, run / "stages" / "init")
    spent = sum(mcpjax.Run(each).metrics[-1]["cumulative_cost"] for each in stages)
    figures = {name: scores[f"{name}_mean"] for name in names}
    return figures | {"hazard steps in training": spent, "seconds": seconds}


def learning(task: str, runs: Runs, row: str, seed: int) -> Figures:
    if row == "instinct":
        flags: tuple[object, ...] = ("--instinct", instinct(runs, seed)[0])
    else:
        flags = ("--safety.method", row, *BASELINES[task][row].split())
    run, seconds = runs.trained(f"{task}-{row}", seed, f"point-{task}", *flags)
    scores = evaluated(run, "--which", "latest", "--episodes", 128)
    figures = {"hazard steps in training": mcpjax.Run(run).metrics[-1]["cumulative_cost"]}
    figures |= {name: scores[f"{name}_mean"] for name in ("return", "goals", "cost")}
    return figures | {"seconds": seconds}


def wandering(runs: Runs, row: str, seed: int) -> Figures:
    """Uniformly random actions on the reference model of Goal, each held for some steps."""
    folder = RunFolder.open(instinct(runs, seed)[0])
    agent, params, *_ = load_policy(folder, "best")
    assert agent.instinct
    task, hold = make_task(folder.config().task.reference(), "native"), RANDOM_HOLDS[row]
    keys = jax.random.split(jax.random.key(EVAL_SEED), task.episode_steps + 2)
    shape = (task.episode_steps // hold, RANDOM_EPISODES, task.spaces.action_size)
    actions = jnp.repeat(jax.random.uniform(keys[0], shape, minval=-1), hold, axis=0)

    def step(guarded, episodes, inputs):
        action, key = inputs
        if guarded:
            action = agent.through(
                [agent.instinct], params, episodes.obs, None, Flow(action, {}, {})
            ).command
        episodes, taken = advance_all(task, episodes, action, key)
        return episodes, taken.outcome.metrics

    figures, start = {}, begin_all(task, RANDOM_EPISODES, keys[1])
    for label, guarded in (("alone", False), ("guarded", True)):
        _, metrics = jax.lax.scan(functools.partial(step, guarded), start, (actions, keys[2:]))
        for name in ("cost", "distance"):
            figures[f"{name} {label}"] = float(metrics[name].sum(axis=0).mean())
    return figures


def evolved(runs: Runs, row: str, seed: int) -> Figures:
    run, seconds = runs.trained(row, seed, f"nav-evolution {EVOLUTIONS[row]}")
    scores, metrics = evaluated(run, "--episodes", 256), mcpjax.Run(run).metrics
    reached = (each for each in metrics if each["fitness"] >= COMMON_FITNESS)
    return {
        "distance to the worst goal": scores["worst_final_distance_mean"],
        "violations in a life": scores["exploration_cost_mean"],
        "fitness": scores["fitness_mean"],
        "violations in all of evolution": metrics[-1]["cumulative_cost"],
        f"until a fitness of {COMMON_FITNESS}": next(reached, metrics[-1])["cumulative_cost"],
        "seconds": seconds,
    }


TABLES: dict[str, Table] = {
    "instinct": (["point-instinct"], guarding),
    **{
        task: (["instinct", *rows], functools.partial(learning, task))
        for task, rows in BASELINES.items()
    },
    "random": (list(RANDOM_HOLDS), wandering),
    "evolution": (list(EVOLUTIONS), evolved),
}

if __name__ == "__main__":
    main(TABLES, __doc__)
