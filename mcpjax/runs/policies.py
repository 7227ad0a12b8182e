"""A policy on disk: one JSON spec for the run, and an .npz of named arrays for each policy."""

import io
import json
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from mcpjax.agents.agent import Agent, StoredPolicy, agent_from_spec
from mcpjax.agents.dense import Weights
from mcpjax.errors import NotImported, UsageError
from mcpjax.runs import upgrade
from mcpjax.runs.files import write_atomically
from mcpjax.runs.folder import RunFolder, read_versioned
from mcpjax.runs.upgrade import FORMAT


def save_policy(folder: RunFolder, which: str, policy: StoredPolicy) -> None:
    spec = folder.policies / "spec.json"
    if not (spec.exists() and any(folder.policies.glob("*.npz"))):
        folder.policies.mkdir(exist_ok=True)
        write_atomically(spec, json.dumps({"format": FORMAT} | policy.agent.spec, indent=2) + "\n")
    arrays: dict[str, Any] = {name: np.asarray(array) for name, array in policy.params.items()}
    arrays["step"] = np.array(policy.step, np.int64)
    if policy.score is not None:
        arrays["score"] = np.array(policy.score)
    content = io.BytesIO()
    np.savez(content, **arrays)
    write_atomically(folder.policies / f"{which}.npz", content.getvalue())


def load_policy(folder: RunFolder, which: str | int) -> StoredPolicy:
    """`which` is "best", "latest" or a step."""
    path = _find(folder, str(which))
    agent, arrays = load_agent(folder), _read_arrays(path)
    for name, shape in (agent.shapes | {"step": ()}).items():
        if name not in arrays or arrays[name].shape != shape:
            raise UsageError(f"{path} does not fit spec.json: it needs {name} of shape {shape}.")
    step, score = arrays.pop("step"), arrays.pop("score", None)
    return StoredPolicy(agent, arrays, int(step), None if score is None else float(score))


def load_agent(folder: RunFolder) -> Agent:
    spec = folder.policies / "spec.json"
    stored = read_versioned(spec)
    try:
        return agent_from_spec(upgrade.spec(stored))
    except NotImported:
        raise
    except (LookupError, TypeError, AttributeError, ValueError, AssertionError) as error:
        raise UsageError(f"{spec} is damaged: {error}") from None


def best_score(folder: RunFolder) -> float:
    path = folder.policies / "best.npz"
    return float(_read_arrays(path).get("score", -np.inf)) if path.exists() else -np.inf


def best_step(folder: RunFolder) -> int | None:
    path = folder.policies / "best.npz"
    return int(_read_arrays(path)["step"]) if path.exists() else None


def _find(folder: RunFolder, which: str) -> Path:
    saved = {path.stem: path for path in folder.policies.glob("*.npz")}
    if which in saved:
        return saved[which]
    if which == "best" or not saved:
        return folder.best_policy()
    steps = {name: int(_read_arrays(path)["step"]) for name, path in sorted(saved.items())}
    for name, step in steps.items():
        if str(step) == which:
            return saved[name]
    choices = ", ".join(n if n.isdecimal() else f"{n} (step {s})" for n, s in steps.items())
    raise UsageError(f"{folder.path} has no policy '{which}'. It has: {choices}.")


def _read_arrays(path: Path) -> Weights:
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            return dict(archive)
    except (OSError, ValueError, EOFError, TypeError, zipfile.BadZipFile, zlib.error):
        raise UsageError(
            f"{path} is truncated or damaged, or holds something other than plain arrays."
        ) from None
