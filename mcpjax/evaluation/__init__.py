"""Deterministic episodes, and what is measured in them."""
