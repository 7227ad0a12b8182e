"""The arm's recipes. Flat PPO and the hierarchy have as many simulator steps, skills included.

Each run is timed from launch to exit with an empty compilation cache. Its best policy is then
scored by `mcpjax eval` on the task's own reward. `benchmarks.arm random` gives random actions.
"""

import functools

import mcpjax
from benchmarks.tables import Figures, Runs, Table, evaluated, main

LEARNERS = ["flat", "hierarchy"]
AIDED = {
    "stack": {"imitation": "stack-2-bricks", "selector": "stack-selector"},
    "cradle": {"shaped": "place-cradle"},
    "reassemble": {"imitation": "reassemble-3-bricks"},
}
ORIGINAL = ("--task.reward", "sparse", "--task.episode-steps", 250)


def learnt(task: str, runs: Runs, row: str, seed: int) -> Figures:
    recipe = AIDED[task].get(row, f"{task}-{row}")
    run, seconds = runs.trained(recipe, seed, recipe)
    stages = (run, *run.glob("stages/*"))
    scores = evaluated(run, *ORIGINAL, "--episodes", 256)
    return {
        "return": scores["return_mean"],
        "success, %": 100 * scores["success_rate"],
        "million steps": sum(mcpjax.Run(each).metrics[-1]["step"] for each in stages) / 1e6,
        "seconds": seconds,
    }


TABLES: dict[str, Table] = {
    task: ([*LEARNERS, *aided], functools.partial(learnt, task)) for task, aided in AIDED.items()
}

if __name__ == "__main__":
    main(TABLES, __doc__)
