"""Rewards for skills that differ, in place of the task's."""
