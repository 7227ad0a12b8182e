"""Proximal policy optimisation (Schulman et al. 2017), as pure functions that compile as one."""
