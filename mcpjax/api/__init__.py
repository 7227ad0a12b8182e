"""The public functions, which the commands call too. They import JAX only once they need it."""

from mcpjax.api.training import Run

__all__ = ["Run"]
"""A `Run` that an earlier release pickled is looked for here."""
