"""Race mcpjax and its peers to a return of 3,000 on Ant-v5, and compare steps/s on MJX.

Each peer is installed in an environment of its own. Results are kept as they come, and the same
command goes on from them. It writes results.json, results.md and race.png.
"""

import argparse
import dataclasses
import functools
import itertools
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks import process
from benchmarks.race import summary
from mcpjax.physics.choice import is_installed
from mcpjax.runs.request import Request

OURS = {"mcpjax, MLP": "ant-sprint", "mcpjax, MCP": "ant-sprint --policy.kind mcp"}
SOLVER = {"task.integrator": "euler", "task.substeps": 7}
SOLVER |= {"task.solver_iterations": 6, "task.line_search_iterations": 8}
"""On MJX both trainers get a cheaper model than Gymnasium's."""
SWEEP = (1024, 2048, 4096, 8192, 16384)
TIMED_UPDATES = 12
LONG_CAP = 1800.0


@functools.cache
def hardware() -> str:
    """Asked in another process, or JAX would keep the accelerator's memory from the trainers."""
    return process.measured(sys.executable, "-m", "benchmarks.machine").stdout.strip()


def accelerated() -> bool:
    return "JAX on cpu" not in hardware()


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
        race = {"table": "race", "seed": seed, "cap": cap, "scored": True}
        for name, command in OURS.items():
            yield race | {"name": name, "trainer": "mcpjax", "command": command}
        if seed == seeds[0]:
            # The strongest peer runs once to the end, so that our lead is a ratio and not a cap.
            yield race | {"name": "rl_games with EnvPool", "trainer": "rl_games", "cap": LONG_CAP}
            yield race | {"name": "Stable-Baselines3", "trainer": "sb3"}
            yield race | {"name": "brax on MJX", "trainer": "brax", "config": config(SOLVER)}
    # In turns, so that a machine whose speed drifts is the same for both.
    for envs, seed in itertools.product(SWEEP if accelerated() else (128,), seeds):
        settings = SOLVER | {"ppo.envs": envs, "ppo.rollout_steps": 16}
        settings["steps"] = TIMED_UPDATES * envs * 16
        timed = {"table": "mjx", "envs": envs, "seed": seed, "cap": cap, "scored": False}
        timed["steps"] = settings["steps"]
        flags = " ".join(f"--{key} {value}" for key, value in settings.items())
        for engine in filter(is_installed, ("mjx", "warp")) if accelerated() else ("mjx",):
            command = f"ant-sprint --engine {engine} {flags}"
            yield timed | {"name": f"mcpjax on {engine}", "trainer": "mcpjax", "command": command}
        yield timed | {"name": "brax on MJX", "trainer": "brax", "config": config(settings)}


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
    parser.add_argument("--out", type=Path, default=Path("runs/race"))
    parser.add_argument("--environments", type=Path, default=Path("runs/peers"))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--cap", type=float, default=180, help="seconds for the other trainers")
    parser.add_argument("--only", nargs="+", help="tables or trainers, such as race or sb3")
    arguments = parser.parse_args()
    path, runs = arguments.out / "results.json", []
    if path.exists():
        earlier = json.loads(path.read_text())
        if earlier["machine"] != hardware():
            parser.error(f"{path} is from another machine: {earlier['machine']}")
        runs = earlier["runs"]
    arguments.out.mkdir(parents=True, exist_ok=True)
    for entry in entries(arguments.seeds, arguments.cap):
        entry = json.loads(json.dumps(entry))
        wanted = set(arguments.only or ()) <= {entry["table"], entry["trainer"]}
        if wanted and entry not in (run["entry"] for run in runs):
            print(f"{entry['table']}: {entry['name']}, seed {entry['seed']}", flush=True)
            runs.append({"entry": entry} | measure(entry, arguments.environments.absolute()))
            path.write_text(json.dumps({"machine": hardware(), "runs": runs}, indent=1))
    print(summary.write(hardware(), runs, arguments.out))


if __name__ == "__main__":
    main()
