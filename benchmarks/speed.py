"""Training speed, memory and start-up time, beside Stable-Baselines3's default PPO on Ant-v5."""

import argparse
import json
import tempfile
from pathlib import Path

import mcpjax
from benchmarks import machine, process

STEPS = 1_000_000
REFERENCE_MODEL = ["--task.integrator", "rk4", "--task.substeps", "5", "--steps", "200k"]


def ours(label: str, *arguments: str) -> float:
    """Steps/s by the wall clock, from the first update's end: logging and saving are in it."""
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch, "run")
        flags = ["--steps", STEPS, "--eval.every", 0, "--log.progress", "false", *arguments[1:]]
        finished = process.train(arguments[0], "--out", out, *flags, cache=scratch)
        run = mcpjax.Run(out)
        first, *_, last = run.metrics
        task = run.config.task
    rate = (last["step"] - first["step"]) / (last["wall_time"] - first["wall_time"])
    model = f"{task.integrator} x {task.substeps}"  # type: ignore[attr-defined]
    print(f"{label} ({model}): {rate:,.0f} steps/s, {finished.peak_gb:.2f} GB", flush=True)
    return rate


def peer(python: str, envs: int) -> float:
    finished = process.measured(python, Path(__file__).with_name("sb3_ppo.py"), envs)
    result = json.loads(finished.stdout)
    print(
        f"Stable-Baselines3 {result['version']}, {envs} envs (rk4 x 5): "
        f"{result['steps_per_second']:,.0f} steps/s, {finished.peak_gb:.2f} GB",
        flush=True,
    )
    return float(result["steps_per_second"])


def start_up() -> None:
    """A whole process that makes one update, so the time includes Python's start and the save."""
    with tempfile.TemporaryDirectory() as scratch:
        for cache in ("cold", "warm"):
            flags = ["--steps", 4096, "--eval.every", 0, "--log.progress", "false"]
            out = Path(scratch, cache)
            finished = process.train("ant-mcp", "--out", out, *flags, cache=scratch)
            print(f"Launch, one update and exit, {cache} cache: {finished.seconds:.1f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--peer-python",
        required=True,
        help="the Python of an environment with stable-baselines3 and gymnasium[mujoco]",
    )
    python = parser.parse_args().peer_python
    print(machine.describe(), flush=True)
    start_up()
    baseline = max(peer(python, envs) for envs in (1, 4))
    rates = {
        "ant-mcp": ours("ant-mcp", "ant-mcp"),
        "ant-mlp": ours("ant-mlp", "ant-mlp"),
        "ant-mcp on the reference model": ours("ant-mcp", "ant-mcp", *REFERENCE_MODEL),
    }
    for label, rate in rates.items():
        print(f"{label}: {rate / baseline:.1f} times the faster Stable-Baselines3 run")


if __name__ == "__main__":
    main()
