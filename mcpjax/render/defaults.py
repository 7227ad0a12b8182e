"""What videos and plots show unless told otherwise. `--help` reads these: import nothing."""

STEPS = 200
HAZARD_STEPS = 2000
"""Of a report on a task with hazards, which are met too seldom to show in fewer."""
VIDEO_SIZE = (480, 360)
GRID_SIZE = (960, 720)
"""Of a video of skills side by side."""
