"""go1-navigate: a selector over the joystick, with and without its instinct, against flat PPO."""

from functools import partial

from benchmarks import tables
from benchmarks.runs import Metrics, Runs

EPISODES = 128
COMMANDS = {
    "`go1-navigate`: a selector under an instinct": "go1-navigate",
    "the selector alone": "go1-navigate-selector",
    "the selector, with the joystick fine-tuned": "go1-navigate-selector --trains selector skills",
    "flat PPO": "go1-navigate-flat",
    "flat PPO with the selector's hazard penalty": "go1-navigate-flat --safety.penalty 0.02",
}


def measure(command: str, runs: Runs, seed: int) -> Metrics:
    stages = {} if "-flat" in command else {"skills": runs.trained("go1-joystick", seed)}
    run = runs.trained(command, seed, **stages)
    found = run.evaluate(EPISODES)
    return {
        "success, %": 100 * found["success_rate"],
        "hazard steps per episode": found["cost_mean"],
        "hazard steps in training": run.hazard_steps(),
        "power, W": found["power_mean"],
    } | run.cost()


if __name__ == "__main__":
    rows = {label: partial(measure, command) for label, command in COMMANDS.items()}
    tables.main({"navigation": rows}, __doc__)
