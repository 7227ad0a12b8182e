"""The public functions, which the commands call too. They import JAX only once they need it."""
