"""What videos and plots show unless told otherwise. `--help` reads these: import nothing."""

STEPS = 200
VIDEO_SIZE = (480, 360)
GRID_SIZE = (960, 720)
"""Of a video of skills side by side."""
