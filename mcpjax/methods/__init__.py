"""Ways to train, each built from PPO and seen by the host loop through one protocol."""
