"""What stored runs do: their actions, and the weights that training gives them.

`python -m tests.golden NAME ...` adds runs to fixtures/golden.npz. It changes none that is there.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

import mcpjax

FIXTURES = Path(__file__).parent / "fixtures"
GOLDEN = FIXTURES / "golden.npz"
ROWS, STEPS = 2, 30


def opened(name):
    return mcpjax.Run(name if name.startswith("pretrained:") else FIXTURES / name)


def behaviour(name):
    """Actions and memory over some steps, in which one row begins another episode."""
    policy, random, state, rows = opened(name).policy(), np.random.default_rng(0), None, []
    skill = np.arange(ROWS) if policy.skills else None
    for step in range(STEPS):
        obs = random.normal(size=(ROWS, policy._agent.spaces.obs_size))
        action, state = policy.predict(obs, state, [not step, step in (0, 13)], True, skill=skill)
        rows.append(action if state is None else np.hstack([action, state]))
    return {f"{name}/behaviour": np.array(rows)}


def trained(name, folder):
    """The fixture resumed for an update, and its two updates made again from the seed."""
    shutil.copytree(FIXTURES / name, folder / "resumed")
    config, update = folder / "resumed/config.toml", int(opened(name).metrics[0]["step"])
    mcpjax.train(config, folder / "again", devices=1, eval={"every": 0})
    mcpjax.train(config, folder / "resumed", steps=3 * update, devices=1, eval={"every": 0})
    found = {}
    for run in ("resumed", "again"):
        with np.load(folder / run / "policies/latest.npz") as arrays:
            found |= {f"{name}/{run}/{key}": x.ravel()[:32] for key, x in arrays.items()}
    return found


def packed(values):
    """An archive spends more on each name than on these arrays."""
    sizes = [x.size for x in values.values()]
    flat = np.concatenate([np.float32(x).ravel() for x in values.values()])
    return {"names": np.array(list(values)), "sizes": np.array(sizes), "values": flat}


def recorded():
    with np.load(GOLDEN) as archive:
        parts = np.split(archive["values"], np.cumsum(archive["sizes"])[:-1])
        return dict(zip(archive["names"].tolist(), parts, strict=True))


if __name__ == "__main__":
    added = {}
    for name in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as scratch:
            added |= behaviour(name)
            added |= {} if name.startswith("pretrained:") else trained(name, Path(scratch))
    np.savez_compressed(GOLDEN, **packed(added | (recorded() if GOLDEN.exists() else {})))
