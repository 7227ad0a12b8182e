"""Parts for legged robots: joystick tasks, rough terrain and left-right symmetry.

A new robot subclasses `Quadruped` or `Biped`, and names its model and its feet.
"""

from mcpjax.legged.gaits import Biped, Quadruped
from mcpjax.legged.joystick import Joystick
from mcpjax.legged.reflection import Reflection
from mcpjax.legged.servo_robot import ServoRobot
from mcpjax.legged.terrain import Terrain

__all__ = ["Biped", "Joystick", "Quadruped", "Reflection", "ServoRobot", "Terrain"]
