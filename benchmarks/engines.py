"""How closely each engine follows MuJoCo C, on every shipped model with saturating actions."""

import argparse

import jax
import numpy as np

from benchmarks import tables
from benchmarks.robots import MAX_CONTACTS, SHIPPED
from mcpjax.physics import agreement
from mcpjax.physics.choice import ENGINES, compiler_options, device_for, is_installed, make_engine
from mcpjax.physics.convergence import solve_to_convergence

TOLERANCE = 1e-4


def compare(name: str, engine: str, states: int = 128) -> dict[str, float]:
    """The largest error in `qpos` after one control step, over states that MuJoCo C visited."""
    robot = SHIPPED[name]()
    cases = robot.at_full_throttle(states)
    model = solve_to_convergence(robot.model, engine)
    with jax.default_device(device_for(engine)):
        stepper = make_engine(engine, model, robot.substeps, MAX_CONTACTS)
        step = jax.jit(jax.vmap(stepper.step), compiler_options=compiler_options(engine))
        after, readings = jax.device_get(step(cases.before, cases.ctrl))
    errors = agreement.errors(after.qpos, cases.after.qpos)
    return {
        "median_error": float(np.median(errors)),
        "close_positions": float(np.mean(errors <= TOLERANCE)),
        "close_velocities": float(np.mean(agreement.errors(after.qvel, cases.after.qvel) <= 1e-2)),
        "faults": float(np.mean(readings.diverged | readings.overflowed)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    installed = list(filter(is_installed, ENGINES))
    parser.add_argument("--engines", nargs="+", choices=installed, default=installed)
    tables.add_out_flag(parser)
    arguments = parser.parse_args()
    file = arguments.out / "engines.json"
    for name in SHIPPED:
        shares = {f"`{x}`, %": 100 * compare(name, x)["close_positions"] for x in arguments.engines}
        tables.record(file, "benchmarks.engines", f"`{name}`", shares)
    print(tables.markdown(file))


if __name__ == "__main__":
    main()
