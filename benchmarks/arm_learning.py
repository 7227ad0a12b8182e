"""Flat PPO and the hierarchy on the arm's tasks, in as many simulator steps, skills included.

Each run is timed from launch to exit with an empty compilation cache. Its best policy is then
scored by `mcpjax eval` on the task's own reward. `benchmarks.arm random` gives random actions.
"""

import functools

import mcpjax
from benchmarks.tables import Figures, Runs, Table, evaluated, main

ROWS = {"flat": "flat", "hierarchy": "hierarchy", "shaped": "flat --task.reward dense"}


def learnt(task: str, runs: Runs, row: str, seed: int) -> Figures:
    run, seconds = runs.trained(f"{task}-{row}", seed, f"{task}-{ROWS[row]}")
    stages = (run, *run.glob("stages/*"))
    scores = evaluated(run, "--task.reward", "sparse", "--episodes", 256)
    return {
        "return": scores["return_mean"],
        "success, %": 100 * scores["success_rate"],
        "million steps": sum(mcpjax.Run(each).metrics[-1]["step"] for each in stages) / 1e6,
        "seconds": seconds,
    }


TABLES: dict[str, Table] = {
    task: (list(ROWS), functools.partial(learnt, task))
    for task in ("stack", "cradle", "reassemble")
}

if __name__ == "__main__":
    main(TABLES, __doc__)
