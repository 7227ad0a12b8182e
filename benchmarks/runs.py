"""Train runs as a user would, time them from launch to exit, and evaluate them."""

import json
import re
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import mcpjax
from benchmarks import machine, process

EVAL_SEED = 100
"""Training uses another seed to choose its best policy, and another pool of start states."""

Metrics = dict[str, float]


class Trained(NamedTuple):
    path: Path
    seconds: float
    """The time includes that of the earlier stages, and so do the steps."""
    steps: int
    cores: int

    def evaluate(self, episodes: int, *flags: object) -> Metrics:
        """Play the best policy on MuJoCo C, from held-out start states."""
        command = sys.executable, "-m", "mcpjax", "eval", self.path, "--json", "--seed", EVAL_SEED
        return dict(json.loads(process.measured(*command, "--episodes", episodes, *flags).stdout))

    def cost(self) -> Metrics:
        """Return the last columns of every table of learning."""
        minutes = "minutes on 1 core" if self.cores == 1 else f"minutes on {self.cores} cores"
        return {"million steps": self.steps / 1e6, minutes: self.seconds / 60}

    def hazard_steps(self) -> float:
        """Return the steps with a cost in all of training, including any stage that it trained."""
        return sum(rows[-1].get("cumulative_cost", 0) for rows in _logs(self.path))


class Runs(NamedTuple):
    """A folder of runs. Each trains only once, so tables share them."""

    root: Path

    def trained(self, command: str, seed: int, *flags: object, **stages: Trained) -> Trained:
        """Run `mcpjax train` with an empty compilation cache.

        The command names the run's folder, and the `flags` do not. Each of the `stages` is an
        earlier run, by the name of the flag that takes it.
        """
        out = self.root / re.sub(r"[^\w.]+", "-", command) / f"seed-{seed}"
        timing = out.with_suffix(".json")
        if not timing.exists():
            if out.exists():
                sys.exit(f"{out} was not finished, and a resumed run cannot be timed. Remove it.")
            earlier = [x for name, stage in stages.items() for x in (f"--{name}", stage.path)]
            given = *command.split(), *flags, *earlier, "--seed", seed, "--out", out
            with tempfile.TemporaryDirectory() as cache:
                seconds = process.train(*given, cache=cache).seconds
            timing.write_text(json.dumps({"seconds": seconds, "cores": machine.cores()}))
        found = json.loads(timing.read_text())
        found["seconds"] += sum(stage.seconds for stage in stages.values())
        steps = sum(rows[-1]["step"] for rows in _logs(out))
        return Trained(out, steps=steps + sum(x.steps for x in stages.values()), **found)


def _logs(run: Path) -> list[list[Metrics]]:
    return [mcpjax.Run(each).metrics for each in (run, *run.glob("stages/*"))]
