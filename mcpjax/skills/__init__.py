"""What makes skills differ, and how far they get."""
