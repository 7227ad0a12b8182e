"""Networks, the normaliser, and the agents that put them together to act."""
