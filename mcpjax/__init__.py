"""Compositional control policies in JAX.

The names in `__all__` are the public interface. Every submodule is internal and may change.
"""

from mcpjax.api import Run, load, train
from mcpjax.errors import TrainingError, UsageError
from mcpjax.runs.policy import Policy

__all__ = ["Policy", "Run", "TrainingError", "UsageError", "load", "train"]
