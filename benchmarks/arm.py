"""The arm's recipes, evaluated on each task's own reward and start states, with no aid."""

from functools import partial

from benchmarks import tables
from benchmarks.runs import Metrics, Runs

EPISODES = 256
ORIGINAL = ("--task.reward=sparse", "--task.episode-steps=250")
LIKE_THE_SELECTOR = "--task.observe-offsets --task.training-episode-steps 0 --eval.every 1M"
COMMANDS = {
    "`stack-2-bricks`: imitation": "stack-2-bricks",
    "`stack-selector`: a selector over taught skills": "stack-selector",
    "`stack-flat`: PPO on the task's own reward": f"stack-flat {LIKE_THE_SELECTOR} --steps 7M",
    "`reassemble-3-bricks`: imitation": "reassemble-3-bricks",
    "`place-cradle`: a shaped reward": "place-cradle",
}


def measure(command: str, runs: Runs, seed: int) -> Metrics:
    run = runs.trained(command, seed)
    found = run.evaluate(EPISODES, *ORIGINAL)
    return {"success, %": 100 * found["success_rate"], "return": found["return_mean"]} | run.cost()


if __name__ == "__main__":
    rows = {label: partial(measure, command) for label, command in COMMANDS.items()}
    tables.main({"arm": rows}, __doc__)
