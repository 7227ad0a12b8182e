"""Motion tracking for any robot with position servos.

A new robot subclasses `Tracking`, and names its model and the bodies that must follow the clip.
"""

from mcpjax.tracking.clips import Clip
from mcpjax.tracking.task import ClipTracking, Tracking

__all__ = ["Clip", "ClipTracking", "Tracking"]
