"""Ways to get an Ant for the headings 270 to 360, scored in Gymnasium's Ant-v5. Use five seeds.

All but those from scratch start from a policy that was trained on the headings 0 to 270.
"""

import numpy as np

import mcpjax
from benchmarks.gymnasium_ant import heading_returns
from benchmarks.tables import Figures, Runs, Table, main

SOURCE = "pretrained:ant-mcp-270"
HEADINGS = np.linspace(270, 360, 33)[1::2].tolist()
TARGET = 3000
TRIED = (*range(16, 64, 8), 80, *range(100, 600, 50), *range(600, 16_000, 200))
"""Thousands of steps, at which a policy is scored until one reaches the target."""
SCRATCH = "ant-mlp --task.heading-range 270 360"
SHORT = "--steps 2M --ppo.envs 128 --ppo.minibatches 4 --ppo.gae-lambda 0.8 --ppo.target-std 0"
"""The Ant's recipes are tuned for a long run. These settings learn more from few steps."""
STEADY = "--ppo.schedule exponential --ppo.final-rate-fraction 0.05"
HIGHEST = f"{STEADY} --ppo.epochs 4 --ppo.learning-rate 3.5e-3 --ppo.entropy-bonus 0.015"
QUICKEST = (
    "--ppo.epochs 4 --ppo.learning-rate 2.5e-3 --ppo.final-rate-fraction 0.1 "
    "--ppo.entropy-bonus 0.01 --ppo.final-entropy-fraction 1"
)
"""Of the settings tried from scratch, those that ended highest and that passed 3,000 soonest."""
METHODS = {
    "transfer": f"ant-transfer --primitives {SOURCE}",
    "frozen": f"ant-transfer --primitives {SOURCE} --policy.new-primitive false",
    "fine-tune": f"ant-mcp --task.heading-range 270 360 --init {SOURCE} {SHORT} {STEADY}",
    "scratch": f"{SCRATCH} {SHORT} {HIGHEST}",
    "scratch-quick": f"{SCRATCH} {SHORT} {QUICKEST}",
    "scratch-long": f"{SCRATCH} --steps 16M",
}


def score(policy: mcpjax.Policy, episodes: int = 1) -> float:
    return float(heading_returns(policy, HEADINGS, episodes).mean())


def measure(runs: Runs, row: str, seed: int) -> Figures:
    every = "50k" if row.startswith("scratch") else "8k"
    command = f"{METHODS[row]} --eval.every 0 --log.policy-every {every}"
    folder, seconds = runs.trained(f"transfer-{row}", seed, command)
    saved = sorted(int(path.stem) for path in folder.glob("policies/[0-9]*.npz"))
    run = mcpjax.Run(folder)
    tried = (next((x for x in saved if x >= 1000 * thousands), saved[-1]) for thousands in TRIED)
    needed = next(
        (step for step in dict.fromkeys(tried) if score(run.policy(step)) >= TARGET), float("inf")
    )
    last = score(run.policy("latest"), episodes=2)
    return {f"thousand steps to {TARGET:,}": needed / 1000, "return": last, "seconds": seconds}


TABLES: dict[str, Table] = {"headings": (list(METHODS), measure)}

if __name__ == "__main__":
    main(TABLES, __doc__)
