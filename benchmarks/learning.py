"""Train an Ant or a joystick recipe from a cold start, and evaluate its best policy.

The Ant plays in Gymnasium's Ant-v5, and the others on MuJoCo C.
Flags that are not listed here go to `mcpjax train`.
"""

import argparse
import tempfile
from pathlib import Path

import mcpjax
from benchmarks import legged, machine, process
from benchmarks.gymnasium_ant import HEADINGS, heading_returns

EPISODES_PER_HEADING = 32


def result(run: mcpjax.Run) -> str:
    if run.config.task.name != "ant":
        return f"on MuJoCo C:\n{legged.described(legged.evaluated(run.path))}"
    returns = heading_returns(run.policy(), HEADINGS, EPISODES_PER_HEADING)
    by_heading = " / ".join(f"{mean:,.0f}" for mean in returns.mean(axis=1))
    return f"return {returns.mean():,.0f} ({by_heading})"


def report(run: mcpjax.Run, finished: process.Finished) -> None:
    print(
        f"seed {run.config.seed}: {run.metrics[-1]['step']:,} steps, {finished.seconds:.0f} s from "
        f"launch to exit, {finished.peak_gb:.2f} GB; {result(run)}"
    )
    for row in run.metrics:
        if "eval_return" in row:
            step, seconds, score = row["step"], row["wall_time"], row["eval_return"]
            print(f"  step {step:>10,}  {seconds:4.0f} s  evaluation {score:5,.0f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--recipe", default="ant-mcp")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--keep", type=Path, help="a new folder to keep the runs in")
    parser.add_argument("--checkout", type=Path, help="train with another version of the package")
    arguments, flags = parser.parse_known_args()
    print(machine.describe(), flush=True)
    for seed in arguments.seeds:
        with tempfile.TemporaryDirectory() as scratch:
            out = (arguments.keep or Path(scratch)) / f"seed-{seed}"
            if out.exists():
                parser.error(f"{out} exists, and a resumed run cannot be timed")
            command = arguments.recipe, "--out", out.absolute(), "--seed", seed, *flags
            finished = process.train(*command, cache=scratch, checkout=arguments.checkout)
            report(mcpjax.Run(out), finished)


if __name__ == "__main__":
    main()
