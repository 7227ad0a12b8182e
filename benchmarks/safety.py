"""The hazard steps that learning takes, with an instinct and with a Lagrangian.

Each seed has an instinct of its own. The baselines have the safest of the settings that were tried
and still learnt the task on seed 0.
"""

from functools import partial

from benchmarks import tables
from benchmarks.runs import Metrics, Runs, Trained

LAGRANGIAN = "--safety.method lagrangian --safety.cost-limit 2 --safety.penalty"
NO_INSTINCT = "--safety.method penalty --policy.initial-std 0.27"
"""With the full noise, it has twice the violations and no better a fitness."""


def evaluated(run: Trained, instinct: Trained | None = None) -> Metrics:
    found = run.evaluate(128, "--which=latest")
    return {
        "hazard steps in training": run.hazard_steps(),
        **({"hazard steps to train the instinct": instinct.hazard_steps()} if instinct else {}),
        "return": found["return_mean"],
        "hazard steps per episode": found["cost_mean"],
    } | run.cost()


def guarded_point(runs: Runs, seed: int) -> Metrics:
    instinct = runs.trained("point-instinct", seed)
    return evaluated(runs.trained("point-buttons", seed, instinct=instinct), instinct)


def lagrangian_point(runs: Runs, seed: int) -> Metrics:
    return evaluated(runs.trained(f"point-buttons {LAGRANGIAN} 1", seed))


def guarded_ant(runs: Runs, seed: int) -> Metrics:
    skills = runs.trained("ant-skills-agile", seed)
    instinct = runs.trained("ant-gather-instinct", seed, skills=skills)
    return evaluated(runs.trained("ant-gather-safe", seed, instinct=instinct), instinct)


def lagrangian_ant(runs: Runs, seed: int) -> Metrics:
    command = f"ant-gather-hierarchy --task.hazards 8 {LAGRANGIAN} 0.15"
    return evaluated(runs.trained(command, seed, skills=runs.trained("ant-skills-agile", seed)))


def evolved(flags: str, runs: Runs, seed: int) -> Metrics:
    run = runs.trained(f"nav-evolution {flags}".strip(), seed)
    found = run.evaluate(256)
    return {
        "fitness": found["fitness_mean"],
        "distance to the worst goal": found["worst_final_distance_mean"],
        "violations in all of evolution": run.hazard_steps(),
    } | run.cost()


TABLES = {
    "instincts": {
        "`point-buttons`: an instinct": guarded_point,
        "`point-buttons`: a Lagrangian": lagrangian_point,
        "`ant-gather-safe`: an instinct": guarded_ant,
        "`ant-gather-safe`: a Lagrangian": lagrangian_ant,
    },
    "evolution": {
        "`nav-evolution`": partial(evolved, ""),
        "without an instinct": partial(evolved, NO_INSTINCT),
    },
}

if __name__ == "__main__":
    tables.main(TABLES, __doc__)
