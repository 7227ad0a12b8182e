"""go1-navigate: a selector over the joystick, with and without its instinct, against flat PPO.

The hazard steps are those of all training on this task, the instinct's own included.
"""

from pathlib import Path

import mcpjax
from benchmarks import tables
from benchmarks.tables import Figures, Runs

EPISODES = 128
ROWS = ("instinct", "selector", "fine-tuning", "flat", "flat-penalty")
UNGUARDED = "go1-navigate-selector"


def hazard_steps(run: Path) -> float:
    return float(mcpjax.Run(run).metrics[-1]["cumulative_cost"])


def measure(runs: Runs, row: str, seed: int) -> Figures:
    if row.startswith("flat"):
        command = "go1-navigate-flat" + " --safety.penalty 0.02" * (row == "flat-penalty")
        (run, seconds), earlier = runs.trained(row, seed, command), 0.0
    else:
        joystick, earlier = runs.trained("go1-joystick", seed, "go1-joystick")
        command = "go1-navigate" if row == "instinct" else UNGUARDED
        command += " --trains selector skills" * (row == "fine-tuning")
        run, seconds = runs.trained(row, seed, command, "--skills", joystick)
    scores = tables.evaluated(run, "--episodes", EPISODES)
    return {
        "success_rate": scores["success_rate"],
        "cost": scores["cost_mean"],
        "power": scores["power_mean"],
        "thousand hazard steps": hazard_steps(run) / 1000,
        "and in the instinct's stage": sum(map(hazard_steps, run.glob("stages/instinct"))) / 1000,
        "minutes": (earlier + seconds) / 60,
        "GB": runs.peak_gb(run),
    }


if __name__ == "__main__":
    tables.main({"navigate": (ROWS, measure)}, __doc__)
