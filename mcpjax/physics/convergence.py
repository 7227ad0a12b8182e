"""The one rule for constraints: every engine solves them to convergence, with Newton's method.

A solver that stops early gives different forces on each engine, so a policy would be trained on one
problem and evaluated on another. The solver options of an MJCF can therefore only add effort.
"""

import copy

import mujoco

_USUAL = mujoco.MjOption()
MJX_LINE_SEARCH = 8
"""MJX-JAX always takes every iteration of a line search, and Newton's method converges with 8."""


def solve_to_convergence(model: mujoco.MjModel, engine: str = "native") -> mujoco.MjModel:
    """Raise the model's solver options, in place, to at least MuJoCo's defaults."""
    options = model.opt
    line_search = MJX_LINE_SEARCH if engine == "mjx" else _USUAL.ls_iterations
    options.solver = mujoco.mjtSolver.mjSOL_NEWTON
    options.iterations = max(options.iterations, _USUAL.iterations)
    options.ls_iterations = max(options.ls_iterations, line_search)
    # A tolerance of 0 is never met.
    options.tolerance = min(options.tolerance, _USUAL.tolerance) or _USUAL.tolerance
    options.ls_tolerance = min(options.ls_tolerance, _USUAL.ls_tolerance)
    return model


def converged(model: mujoco.MjModel) -> mujoco.MjModel:
    """Return a copy of the model whose solver is not stopped early."""
    return solve_to_convergence(copy.copy(model))


def cap_solver(model: mujoco.MjModel, iterations: int, line_search: int) -> mujoco.MjModel:
    """Set the limits that a task's settings ask for, in place. A limit of 0 changes nothing."""
    model.opt.iterations = iterations or model.opt.iterations
    model.opt.ls_iterations = line_search or model.opt.ls_iterations
    return model


def options_in_force(engine: str, model: mujoco.MjModel) -> mujoco.MjOption:
    """Return the solver options that the engine steps with. The vector engine reads none."""
    return _USUAL if engine == "vector" else model.opt


def is_capped(options: mujoco.MjOption) -> bool:
    """Whether `task.solver_iterations` makes an exception to the rule."""
    return bool(options.iterations < _USUAL.iterations)


def describe(options: mujoco.MjOption) -> str:
    """Say how the constraints are solved, for run.json."""
    limit = f"at most {options.iterations} iterations" if is_capped(options) else "to convergence"
    return f"Newton, {limit}"


def overruled(asked: mujoco.MjOption, used: mujoco.MjOption) -> list[str]:
    """Name the options of a model that would stop the solver sooner than it does stop."""
    solver = mujoco.mjtSolver(asked.solver).name.removeprefix("mjSOL_").lower()
    early = {
        f"solver={solver}": asked.solver != used.solver,
        f"iterations={asked.iterations}": asked.iterations < used.iterations,
        f"ls_iterations={asked.ls_iterations}": asked.ls_iterations < used.ls_iterations,
        f"tolerance={asked.tolerance:g}": asked.tolerance > used.tolerance,
        f"ls_tolerance={asked.ls_tolerance:g}": asked.ls_tolerance > used.ls_tolerance,
    }
    return [option for option, applies in early.items() if applies]
