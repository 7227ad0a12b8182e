"""Tables of skill coverage, of fine-tuning, and of the hierarchy against flat PPO.

Each run is timed from launch to exit with an empty compilation cache. Its best policy is then
scored by `mcpjax eval`, on starts that training did not use to choose it.
"""

import argparse
import json
import statistics
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import gymnasium
import numpy as np

import mcpjax
from benchmarks import machine, process

EVAL_SEED = 100
Figures = dict[str, float]

CAR = {
    "ppo": "car-skills",
    "sac": "car-skills-sac",
    "ppo-no-novelty": "car-skills --discovery.novelty 0",
    "sac-no-novelty": "car-skills-sac --discovery.novelty 0",
}
CRITICS = {
    name: f"car-skills --steps 2M --discovery.{setting} {name}"
    for setting, names in (
        ("bound", ("ba", "nce", "interpolated", "tuba", "nwj")),
        ("critic", ("linear", "separable", "concat")),
    )
    for name in names
}
ANT = {"metra": "ant-skills", "diayn": "ant-skills --discovery.objective mi"}
# The hierarchy's task, with a longer horizon and more noise than a dense reward needs.
FLAT = (
    "ant-mlp --task.name ant-waypoints --task.reward sparse --task.episode-steps 300 "
    "--ppo.gamma 0.99 --ppo.gae-lambda 0.95 --policy.initial-std 0.8 --ppo.entropy-bonus 0.005"
)


class Runs:
    """Trains each run once. Its time is kept beside it, so tables can share runs."""

    def __init__(self, root: Path, flags: Sequence[str]) -> None:
        self._root, self._flags = root, flags

    def trained(self, name: str, seed: int, command: str, *flags: object) -> tuple[Path, float]:
        out = self._root / name / f"seed-{seed}"
        timing = out.with_suffix(".seconds")
        if not timing.exists():
            if out.exists():
                sys.exit(f"{out} was not finished, and a resumed run cannot be timed. Remove it.")
            with tempfile.TemporaryDirectory() as cache:
                given = (*command.split(), *flags, "--seed", seed, "--out", out, *self._flags)
                timing.write_text(str(process.train(*given, cache=cache).seconds))
        return out, float(timing.read_text())


def evaluated(run: Path, *flags: object) -> Figures:
    command = (sys.executable, "-m", "mcpjax", "eval", run, "--json", "--seed", EVAL_SEED, *flags)
    return dict(json.loads(process.measured(*command).stdout))


def coverage(runs: Runs, name: str, command: str, seed: int) -> Figures:
    run, seconds = runs.trained(name, seed, command)
    scores = evaluated(run)
    figures = {"cells": scores["coverage_cells"], "entropy": scores["state_entropy"]}
    if "skill_accuracy" in scores:
        figures["accuracy, %"] = 100 * scores["skill_accuracy"]
    return figures | {"seconds": seconds}


def fine_tuned(runs: Runs, seed: int) -> Figures:
    skills, _ = runs.trained("car-ppo", seed, CAR["ppo"])
    run, seconds = runs.trained("car-finetune", seed, "car-finetune", "--init", skills)
    skill = json.loads((run / "run.json").read_text())["parts"][0]["skill"]
    before, after = gymnasium_return(skills, skill=skill), gymnasium_return(run)
    return {"the best skill": before, "fine-tuned": after, "seconds": seconds}


def gymnasium_return(run: Path, **choice: int) -> float:
    policy, env, returns = (
        mcpjax.load(run),
        gymnasium.make("MountainCarContinuous-v0"),
        np.zeros(32),
    )
    for episode in range(len(returns)):
        obs, over = env.reset(seed=episode)[0], False
        while not over:
            obs, reward, *ends, _ = env.step(policy.predict(obs, deterministic=True, **choice)[0])
            returns[episode], over = returns[episode] + float(reward), any(ends)
    return float(returns.mean())


def waypoints(runs: Runs, name: str, seed: int) -> Figures:
    skills, skill_seconds = runs.trained("ant-metra", seed, ANT["metra"])
    run, seconds = runs.trained("ant-hierarchy", seed, "ant-hierarchy", "--skills", skills)
    steps = sum(mcpjax.Run(each).metrics[-1]["step"] for each in (skills, run))
    seconds += skill_seconds
    if name == "flat":
        run, seconds = runs.trained("ant-flat", seed, FLAT, "--steps", steps)
    reached = evaluated(run, "--task.episode-steps", 1000)["waypoints_mean"]
    return {"waypoints": reached, "million steps": steps / 1e6, "seconds": seconds}


TABLES: dict[str, tuple[Sequence[str], Callable[[Runs, str, int], Figures]]] = {
    "car": (list(CAR), lambda runs, row, seed: coverage(runs, f"car-{row}", CAR[row], seed)),
    "critics": (list(CRITICS), lambda runs, row, seed: coverage(runs, row, CRITICS[row], seed)),
    "finetune": (["car-finetune"], lambda runs, row, seed: fine_tuned(runs, seed)),
    "ant": (list(ANT), lambda runs, row, seed: coverage(runs, f"ant-{row}", ANT[row], seed)),
    "hierarchy": (["hierarchy", "flat"], waypoints),
}


def cell(values: Sequence[float]) -> str:
    digits = 0 if max(map(abs, values)) >= 100 else 1
    each = " / ".join(f"{x:,.{digits}f}" for x in values)
    return f"{statistics.mean(values):,.{digits}f} ({each})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("table", choices=TABLES)
    parser.add_argument("--rows", nargs="+", help="only these")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--keep", type=Path, help="a folder to keep the runs in, and to reuse")
    arguments, flags = parser.parse_known_args()
    rows, measure = TABLES[arguments.table]
    if not set(arguments.rows or rows) <= set(rows):
        parser.error(f"the rows are: {', '.join(rows)}")
    print(machine.describe(), flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        runs = Runs(arguments.keep or Path(scratch), flags)
        for row in arguments.rows or rows:
            seeds = [measure(runs, row, seed) for seed in arguments.seeds]
            cells = (f"{name} {cell([each[name] for each in seeds])}" for name in seeds[0])
            print(f"| {row} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
