"""Telling whether two compiled models are the same, without copying either."""

import hashlib

import mujoco
import numpy as np


def model_digest(model: mujoco.MjModel) -> bytes:
    """Hash every array and option of the model in place. Visual meshes can take a gigabyte."""
    digest = hashlib.sha256()
    for owner in (model, model.opt, model.stat):
        for name in dir(owner):
            value = None if name.startswith("_") else getattr(owner, name)
            if isinstance(value, np.ndarray | int | float | bytes):
                digest.update(name.encode())
                digest.update(np.ascontiguousarray(value).data)
    return digest.digest()
