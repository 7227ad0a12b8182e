"""Gymnasium's own MJCF files."""

import importlib.util
from pathlib import Path

import mujoco

from mcpjax.config.tasks import RobotConfig
from mcpjax.physics.choice import candidates
from mcpjax.physics.native import silenced


def asset(name: str) -> str:
    # Found without importing Gymnasium, which takes time and is not otherwise needed.
    package = importlib.util.find_spec("gymnasium")
    assert package and package.origin, "gymnasium is a dependency"
    return str(Path(package.origin).parent / "envs" / "mujoco" / "assets" / name)


def gymnasium_model(name: str, config: RobotConfig, engine: str) -> mujoco.MjModel:
    """Only MuJoCo C has the PGS solver, so the other engines take Newton's and its limits."""
    # MuJoCo warns of a deprecated attribute in the cheetah's file.
    with silenced():
        model = mujoco.MjModel.from_xml_path(asset(name))
    if candidates(engine)[0] == "native":
        model.opt.iterations = min(model.opt.iterations, config.solver_iterations)
    else:
        model.opt.solver = mujoco.mjtSolver.mjSOL_NEWTON
        model.opt.iterations = config.solver_iterations
    model.opt.ls_iterations = config.line_search_iterations
    return model
