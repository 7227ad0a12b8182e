"""Runs on the host: planning them, the loop over updates, and what they keep on disk."""
