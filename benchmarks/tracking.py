"""g1-tracking on three clips of the G1 Moves dataset, one by one and as one policy.

Put their CSV files, and no others, in the folder `clips`. Each policy plays its clips from their
starts, under noise, randomisation and pushes.
"""

from functools import partial

from benchmarks import tables
from benchmarks.runs import Metrics, Runs

EPISODES = 128
CLIPS = {
    "`B_HandsUp`, 7 s": "clips/B_HandsUp.csv",
    "`M_ShortMove14`, 7 s of karate": "clips/M_ShortMove14.csv",
    "`J_ShortDance16_JazzWalk`, 11 s": "clips/J_ShortDance16_JazzWalk.csv",
    "one policy for all three": "clips --steps 36M --eval.every 9M",
}


def measure(clip: str, runs: Runs, seed: int) -> Metrics:
    run = runs.trained(f"g1-tracking --task.clip {clip}", seed, "--task.fps=60")
    found = run.evaluate(EPISODES)
    return {
        "success, %": 100 * found["success_rate"],
        "body error, cm": 100 * found["body_error_mean"],
        "base error, cm": 100 * found["base_error_mean"],
    } | run.cost()


if __name__ == "__main__":
    rows = {label: partial(measure, clip) for label, clip in CLIPS.items()}
    tables.main({"tracking": rows}, __doc__)
