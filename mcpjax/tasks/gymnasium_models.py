"""Gymnasium's own MJCF files."""

import importlib.util
from pathlib import Path

import mujoco

from mcpjax.config.tasks import RobotConfig
from mcpjax.physics.convergence import cap_solver
from mcpjax.physics.native import silenced


def asset(name: str) -> str:
    # Found without importing Gymnasium, which takes time and is not otherwise needed.
    package = importlib.util.find_spec("gymnasium")
    assert package and package.origin, "gymnasium is a dependency"
    return str(Path(package.origin).parent / "envs" / "mujoco" / "assets" / name)


def gymnasium_model(name: str, config: RobotConfig) -> mujoco.MjModel:
    """Load one with Newton's method as its solver. The Humanoid's file asks for PGS."""
    # MuJoCo warns of a deprecated attribute in the cheetah's file.
    with silenced():
        return cap_solver(mujoco.MjModel.from_xml_path(asset(name)), config)
