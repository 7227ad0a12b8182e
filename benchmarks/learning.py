"""Train an Ant recipe from a cold start, and score its best policy in Gymnasium's Ant-v5.

Flags that are not listed here go to `mcpjax train`.
"""

import argparse
import tempfile
from pathlib import Path

import mcpjax
from benchmarks import machine, process
from benchmarks.gymnasium_ant import HEADINGS, heading_returns

EPISODES_PER_HEADING = 32


def report(run: mcpjax.Run, finished: process.Finished) -> None:
    returns = heading_returns(run.policy(), HEADINGS, EPISODES_PER_HEADING)
    by_heading = " / ".join(f"{mean:,.0f}" for mean in returns.mean(axis=1))
    print(
        f"seed {run.config.seed}: {run.metrics[-1]['step']:,} steps, {finished.seconds:.0f} s from "
        f"launch to exit, {finished.peak_gb:.2f} GB; return {returns.mean():,.0f} ({by_heading})"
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
    arguments, flags = parser.parse_known_args()
    print(machine.describe(), flush=True)
    for seed in arguments.seeds:
        with tempfile.TemporaryDirectory() as scratch:
            out = (arguments.keep or Path(scratch)) / f"seed-{seed}"
            if out.exists():
                parser.error(f"{out} exists, and a resumed run cannot be timed")
            finished = process.train(
                arguments.recipe, "--out", out, "--seed", seed, *flags, cache=scratch
            )
            report(mcpjax.Run(out), finished)


if __name__ == "__main__":
    main()
