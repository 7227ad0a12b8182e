"""The time to a return of 6,000, the engines' agreement, and steps/s beside brax's.

The JSON file is written after each measurement. Those that matter most come first, and what the
time does not allow is marked as skipped. On a CPU the sizes are small, to test the command.
"""

import argparse
import importlib.util
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import mcpjax
from benchmarks.accelerator.rounds import outcomes
from benchmarks.race.__main__ import accelerated, hardware
from mcpjax.caches import cache_folder
from mcpjax.physics.choice import is_installed

TRAINERS = ("vector", "mjx", "brax", "warp")
SIZES = (2048, 32768, 8192, 1024, 4096, 16384)
MODELS = ("ant-euler", "point-push", "place-cradle")
TARGET = 6000


def time_to_target(seconds: float) -> dict:
    """The whole of `mcpjax train ant-mcp`, from empty caches, and its score in Ant-v5."""
    from benchmarks.gymnasium_ant import HEADINGS, heading_returns

    small = "--steps 4096 --ppo.envs 64 --ppo.rollout_steps 16 --eval.episodes 4"
    flags = [] if accelerated() else small.split()
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch, "run")
        caches = {"XDG_CACHE_HOME": scratch, "CUDA_CACHE_PATH": scratch}
        if not importlib.util.find_spec("llvmlite"):
            Path(scratch, "mcpjax").mkdir()
            for made_elsewhere in cache_folder().glob("*.ptx"):
                shutil.copy(made_elsewhere, Path(scratch, "mcpjax"))
        command = [sys.executable, "-m", "mcpjax", "train", "ant-mcp", "--out", out, *flags]
        began = time.monotonic()
        try:
            options = {"capture_output": True, "text": True, "timeout": seconds}
            subprocess.run(command, env=os.environ | caches, check=True, **options)
        except subprocess.TimeoutExpired:
            return {"skipped": f"not finished in {seconds:.0f} s"}
        except subprocess.CalledProcessError as error:
            return {"failed": error.stderr[-1000:]}
        taken, run = time.monotonic() - began, mcpjax.Run(out)
        returns = heading_returns(run.policy(), HEADINGS, 16 if accelerated() else 1)
        return {
            "engine": json.loads((out / "run.json").read_text())["engine"],
            "steps": run.metrics[-1]["step"],
            "seconds": taken,
            "start_up_seconds": run.metrics[0]["wall_time"],
            "return": returns.mean(),
            "return_by_heading": returns.mean(axis=1).tolist(),
            "reached": bool(returns.mean() >= TARGET),
        }


def plan(trainers: list[str]) -> list[dict]:
    def agreement(models: tuple[str, ...]) -> list[dict]:
        engines = [name for name in trainers if name != "brax"]
        return [{"part": "agreement", "engine": x, "model": y} for y in models for x in engines]

    sizes = SIZES if accelerated() else (64,)
    speeds = [{"part": "speed", "trainer": x, "envs": envs} for envs in sizes for x in trainers]
    return agreement(MODELS[:1]) + speeds + agreement(MODELS[1:] if accelerated() else ())


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/accelerator.json"))
    parser.add_argument("--minutes", type=float, default=9.5, help="the most that it may take")
    parser.add_argument("--trainers", nargs="+", choices=TRAINERS, default=TRAINERS)
    arguments = parser.parse_args(argv)
    deadline = time.monotonic() + 60 * arguments.minutes
    results = {"machine": hardware(), "measurements": []}
    arguments.out.parent.mkdir(parents=True, exist_ok=True)

    def keep(measurement: dict) -> None:
        print(json.dumps(measurement), flush=True)
        results["measurements"].append(measurement)
        arguments.out.write_text(json.dumps(results, indent=1))

    keep({"part": "learning"} | time_to_target(0.4 * 60 * arguments.minutes))
    for missing in (name for name in arguments.trainers if not is_installed(name)):
        keep({"part": "speed", "trainer": missing, "skipped": "not installed"})
    for outcome in outcomes(plan(list(filter(is_installed, arguments.trainers))), deadline):
        keep(outcome)


if __name__ == "__main__":
    main()
