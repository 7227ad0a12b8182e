"""How stored policies act.

`python -m tests.golden NAME ...` adds runs to fixtures/golden.npz. It changes none that is there.
"""

import sys
from pathlib import Path

import numpy as np

import mcpjax
from tests.fixtures import ladder  # noqa: F401

FIXTURES = Path(__file__).parent / "fixtures"
GOLDEN = FIXTURES / "golden.npz"
ROWS, STEPS = 2, 30


def opened(name):
    return mcpjax.Run(name if name.startswith("pretrained:") else FIXTURES / name)


def behaviour(name):
    """Return actions and memory over some steps, in which one row begins another episode."""
    policy, random, state, rows = opened(name).policy(), np.random.default_rng(0), None, []
    skill = np.arange(ROWS) if policy.skills else None
    for step in range(STEPS):
        obs = random.normal(size=(ROWS, policy._agent.spaces.obs_size))
        action, state = policy.predict(obs, state, [not step, step in (0, 13)], True, skill=skill)
        rows.append(action if state is None else np.hstack([action, state]))
    return {f"{name}/behaviour": np.array(rows)}


def packed(values):
    """Join the arrays into one, since an archive spends more on each name than on each of them."""
    sizes = [x.size for x in values.values()]
    flat = np.concatenate([np.float32(x).ravel() for x in values.values()])
    return {"names": np.array(list(values)), "sizes": np.array(sizes), "values": flat}


def recorded():
    with np.load(GOLDEN) as archive:
        parts = np.split(archive["values"], np.cumsum(archive["sizes"])[:-1])
        return dict(zip(archive["names"].tolist(), parts, strict=True))


if __name__ == "__main__":
    added = {key: x for name in sys.argv[1:] for key, x in behaviour(name).items()}
    np.savez_compressed(GOLDEN, **packed(added | recorded()))
