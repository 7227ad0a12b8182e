"""The public `Task`, and the code that builds, checks and plays any task."""
