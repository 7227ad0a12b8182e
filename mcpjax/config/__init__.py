"""Typed settings, from recipes, TOML files and flags. Nothing here imports JAX."""
