"""Runs that are killed at random moments end with the same bits and rows as undisturbed ones.

    python -m benchmarks.kills [--kills 100] [--seed 0]

Each kill is a SIGKILL, some time after the process began to write to its folder. A checkpoint
follows every update, so most land in a save. It exits with 1 if any run differs.
"""

import argparse
import csv
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

SMALL = "--ppo.envs 8 --ppo.rollout-steps 10 --ppo.minibatches 2 --policy.hidden 16"
SHARED = "--task.episode-steps 20 --eval.episodes 2 --log.checkpoint-seconds 0 --devices 1"
CAR = f"--task.name mountain-car {SMALL}"
METHODS = {
    "mcp, 3 seeds": f"mcp {CAR} --steps 2400 --eval.every 240 --seeds 3",
    "ant": f"ant-mlp {SMALL} --steps 2400 --eval.every 240",
    "sac": "mlp --task.name mountain-car --learner sac --sac.envs 4 --sac.rollout-steps 20 "
    "--sac.gradient-steps 2 --sac.buffer-size 512 --steps 2400 --eval.every 240",
    "skills, 2 seeds": f"skills {CAR} --steps 2400 --eval.every 240 --seeds 2",
    "instinct and policy": f"mlp --task.name navigation {SMALL} --safety.method instinct "
    "--trains policy instinct --safety.turn-updates 2 --steps 2400 --eval.every 240",
}
TIMED = ("wall_time", "steps_per_second")


def train(flags: str, out: Path, kill_after: float | None = None) -> bool:
    """Whether it was killed before its end."""
    command = [sys.executable, "-m", "mcpjax", "train", *flags.split(), *SHARED.split()]
    began = time.time()
    with subprocess.Popen([*command, "--out", out], stderr=subprocess.PIPE, text=True) as process:
        while kill_after is not None and process.poll() is None:
            if any(path.stat().st_mtime > began for path in out.rglob("run.json")):
                time.sleep(kill_after)
                process.kill()
                break
            time.sleep(0.005)
        errors = process.communicate()[1]
    if process.returncode > 0:
        raise RuntimeError(f"{flags} failed after a kill:\n{errors}")
    return process.returncode < 0


def results(out: Path) -> dict[str, object]:
    found: dict[str, object] = {}
    for path in out.rglob("policies/*.npz"):
        with np.load(path) as arrays:
            found[str(path.relative_to(out))] = {name: x.tobytes() for name, x in arrays.items()}
    for path in out.rglob("metrics.csv"):
        rows = csv.DictReader(path.read_text().splitlines())
        untimed = [{k: x for k, x in row.items() if k not in TIMED} for row in rows]
        found[str(path.relative_to(out))] = untimed
    return found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    chance, wrong = random.Random(arguments.seed), 0
    for name, flags in METHODS.items():
        left, runs, differing = -(-arguments.kills // len(METHODS)), 0, 0
        with tempfile.TemporaryDirectory() as scratch:
            train(flags, Path(scratch, "whole"))
            expected, kills = results(Path(scratch, "whole")), left
            while left:
                out, runs = Path(scratch, str(runs)), runs + 1
                while left and train(flags, out, kill_after=chance.uniform(0, 2.5)):
                    left -= 1
                train(flags, out)
                differing += results(out) != expected
        print(f"{name:<22}{kills} kills in {runs} runs, of which {differing} differ", flush=True)
        wrong += differing
    return int(wrong > 0)


if __name__ == "__main__":
    sys.exit(main())
