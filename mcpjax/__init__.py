"""Compositional control policies in JAX.

The names in `__all__` are the public interface, and importing `mcpjax.envs` registers the tasks
with Gymnasium. Every other submodule is internal and may change.
"""

from mcpjax.api import Run, check_task, load, train
from mcpjax.errors import TrainingError, UsageError
from mcpjax.extensions import Network, Objective, Teacher
from mcpjax.hardware import share_gpu_memory as _share_gpu_memory
from mcpjax.policy import Policy
from mcpjax.tasks.custom.definition import Task
from mcpjax.tasks.custom.state import State

__all__ = [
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
    "load",
    "train",
]

_share_gpu_memory()
