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
from mcpjax.runs.folder import RunFolder
from mcpjax.runs.policies import load_policy
from mcpjax.task.engines import make_environment
from mcpjax.task.environment import Pool
from mcpjax.task.episodes import begin_all, episode_keys, play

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
    env = make_environment(folder.config().task.reference(), "native", Pool.TEST)
    hold, episodes = RANDOM_HOLDS[row], jnp.arange(RANDOM_EPISODES)
    shape = (env.episode_steps // hold, RANDOM_EPISODES, env.spaces.action_size)
    actions = jax.random.uniform(jax.random.key(EVAL_SEED), shape, minval=-1)

    def act(guarded, memories, states):
        action = actions[states.length // hold, episodes]
        if guarded:
            first, layers = states.length == 0, [agent.instinct]
            outputs, memories = agent.step(params, memories, states.obs, first, action, layers)
            action = outputs[agent.instinct.name].command
        return action, memories, {}

    figures, start = {}, begin_all(env, episode_keys(EVAL_SEED, RANDOM_EPISODES))
    memories = agent.initial_memories(RANDOM_EPISODES)
    for label, guarded in (("alone", False), ("guarded", True)):
        stats, _ = play(env, functools.partial(act, guarded), memories, start, env.episode_steps)
        for name in ("cost", "distance"):
            figures[f"{name} {label}"] = float(stats.totals[name].mean())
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
