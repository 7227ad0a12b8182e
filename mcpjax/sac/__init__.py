"""Soft actor-critic (Haarnoja et al. 2018), as pure functions that compile as one."""
