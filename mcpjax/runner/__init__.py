"""The host's side of training: from a request to a plan, and the loop over updates."""
