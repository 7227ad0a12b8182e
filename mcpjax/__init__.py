"""Compositional control policies in JAX.

The names in `__all__` here, in `mcpjax.legged` and in `mcpjax.tracking` are the public interface.
Importing `mcpjax.envs` registers the tasks with Gymnasium. Every other submodule is internal.
"""

import importlib.metadata as _metadata

from mcpjax.api.env import Env
from mcpjax.api.outputs import export, render, report
from mcpjax.api.playing import evaluate, rollout
from mcpjax.api.policy import Policy
from mcpjax.api.training import Run, check_task, load, train
from mcpjax.config.inputs import Files
from mcpjax.config.values import Bounds
from mcpjax.errors import TrainingError, UsageError
from mcpjax.extensions import Network, Objective, Teacher
from mcpjax.hardware import share_gpu_memory as _share_gpu_memory
from mcpjax.task.definition import Task
from mcpjax.task.state import State

__all__ = [
    "Bounds",
    "Env",
    "Files",
    "Network",
    "Objective",
    "Policy",
    "Run",
    "State",
    "Task",
    "Teacher",
    "TrainingError",
    "UsageError",
    "check_task",
    "evaluate",
    "export",
    "load",
    "render",
    "report",
    "rollout",
    "train",
]
__version__: str

_share_gpu_memory()


def __getattr__(name: str) -> str:
    """The version is looked up on demand: that searches the path, and needs an installation."""
    if name != "__version__":
        raise AttributeError(f"module 'mcpjax' has no attribute {name!r}")
    return _metadata.version("mcpjax")
