"""Race mcpjax and its peers to a return of 3,000 on Ant-v5.

Each peer is installed in an environment of its own. Every curve is kept as it comes, and the same
command continues from there. It writes race-curves.json, race.json and race.png.
"""

import argparse
import dataclasses
import functools
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks import process, tables
from benchmarks.race import summary
from mcpjax.runs.request import Request

OURS = {"mcpjax with an MLP": "ant-sprint", "mcpjax with an MCP": "ant-sprint --policy.kind mcp"}
SOLVER = {"task.integrator": "euler", "task.substeps": 7}
SOLVER |= {"task.solver_iterations": 6, "task.line_search_iterations": 8}
"""On MJX, a trainer gets a cheaper model than Gymnasium's."""
LONG_CAP = 1800.0


@functools.cache
def hardware() -> str:
    """Asked in another process, or JAX would keep the accelerator's memory from the trainers."""
    return process.measured(sys.executable, "-m", "benchmarks.machine").stdout.strip()


def accelerated() -> bool:
    return "no accelerator" not in hardware()


def requirements(peer: str) -> list[str]:
    # Brax's trainer fails on the newest JAX, and rl_games on the newest PyTorch.
    jax = "jax[cuda12]==0.9.2" if accelerated() else "jax==0.9.2"
    return {
        "sb3": ["stable-baselines3==2.9.2", "torch==2.13.0"],
        "rl_games": ["rl-games==1.6.5", "envpool==1.2.5", "torch==2.10.0"],
        "brax": ["brax==0.14.2", jax, "mujoco-mjx==4.2.0"],
    }[peer] + ["gymnasium[mujoco]"]


def python_of(trainer: str, environments: Path) -> Path:
    if trainer == "mcpjax":
        return Path(sys.executable)
    folder = environments / trainer
    python, installed = folder / "bin/python", folder / "installed"
    if not installed.exists():
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        subprocess.run([python, "-m", "pip", "install", "-q", *requirements(trainer)], check=True)
        installed.touch()
    return python


def entries(seeds: list[int], cap: float) -> Iterator[dict]:
    def config(settings: dict) -> dict:
        return dataclasses.asdict(Request.read("ant-sprint", settings).new_config(accelerated))

    for seed in seeds:
        race = {"seed": seed, "cap": cap}
        for name, command in OURS.items():
            yield race | {"name": name, "trainer": "mcpjax", "command": command}
        if seed == seeds[0]:
            # The strongest peer runs once to the end, so that our lead is a ratio and not a cap.
            yield race | {"name": "rl_games with EnvPool", "trainer": "rl_games", "cap": LONG_CAP}
            yield race | {"name": "Stable-Baselines3", "trainer": "sb3"}
            yield race | {"name": "brax on MJX", "trainer": "brax", "config": config(SOLVER)}


def measure(entry: dict, environments: Path) -> dict:
    python = python_of(entry["trainer"], environments)
    with tempfile.TemporaryDirectory() as scratch:
        result = Path(scratch, "result.json")
        own = {"result": str(result), "scratch": scratch, "launched": time.time()}
        module = f"benchmarks.race.run_{entry['trainer']}"
        process.measured(python, "-m", module, json.dumps(entry | own), cache=scratch)
        return dict(json.loads(result.read_text()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    tables.add_out_flag(parser)
    parser.add_argument("--environments", type=Path, default=Path("runs/peers"))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--cap", type=float, default=120, help="seconds for the other trainers")
    parser.add_argument("--only", nargs="+", help="trainers, such as mcpjax or sb3")
    arguments = parser.parse_args()
    path, runs = arguments.out / "race-curves.json", []
    if path.exists():
        earlier = json.loads(path.read_text())
        if earlier["machine"] != hardware():
            parser.error(f"{path} is from another machine: {earlier['machine']}")
        runs = earlier["runs"]
    arguments.out.mkdir(parents=True, exist_ok=True)
    for entry in entries(arguments.seeds, arguments.cap):
        entry = json.loads(json.dumps(entry))
        wanted = not arguments.only or entry["trainer"] in arguments.only
        if wanted and entry not in (run["entry"] for run in runs):
            print(f"{entry['name']}, seed {entry['seed']}", flush=True)
            runs.append({"entry": entry} | measure(entry, arguments.environments.absolute()))
            path.write_text(json.dumps({"machine": hardware(), "runs": runs}, indent=1))
    print(summary.write(hardware(), runs, arguments.out))


if __name__ == "__main__":
    main()
