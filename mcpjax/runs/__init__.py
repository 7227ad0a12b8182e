"""A run: its folder, its logs and checkpoints, and the host loop that fills them."""
