"""`mcpjax train`, as a user runs it. The policies that it saved are scored afterwards."""

import functools
import subprocess
import sys
import time
from pathlib import Path

import mcpjax
from benchmarks.race.referee import Referee

referee = Referee("mcpjax", "jax", "mujoco-mjx")
out = Path(referee.entry["scratch"], "run")
flags = ["--out", out, "--seed", referee.entry["seed"], "--eval.every", 0, "--log.policy-every", 1]
command = [sys.executable, "-m", "mcpjax", "train", *referee.entry["command"].split(), *flags]
launched = time.time()
subprocess.run([*map(str, command), "--log.progress", "false"], check=True)
load = functools.cache(functools.partial(mcpjax.load, out))


def act(step, obs):
    return load(step).predict(obs[:, :27], deterministic=True)[0]


for step in (int(row["step"]) for row in mcpjax.Run(out).metrics):
    saved = (out / f"policies/{step}.npz").stat().st_mtime
    referee.after_update(step, functools.partial(act, step), saved - launched)
referee.finish()
