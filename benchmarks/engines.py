"""How closely each engine follows MuJoCo C on the Ant: after one step, and over whole episodes."""

import argparse
import dataclasses

import jax
import mujoco
import numpy as np
from numpy.typing import NDArray

import mcpjax
from benchmarks import machine
from mcpjax.config.tasks import AntConfig
from mcpjax.physics.choice import make_engine
from mcpjax.physics.engine import Physics
from mcpjax.runs.folder import RunFolder
from mcpjax.runs.scoring import Scorer
from mcpjax.runs.stored_policy import load_policy
from mcpjax.tasks.ant_body import MAX_CONTACTS, ant_model

RUN = "pretrained:ant-mcp-270"
"""It was trained on the Euler model that the MJX engines step."""
ENGINES = ("native", "vector", "mjx", "warp")
STATES = 2000
TOLERANCE = 1e-4
CAPSULE = mujoco.mjtGeom.mjGEOM_CAPSULE


@dataclasses.dataclass
class Cases:
    """Control steps that MuJoCo C took, a row each."""

    before: Physics
    ctrl: NDArray[np.float32]
    qpos: NDArray[np.float64]
    steep: NDArray[np.bool_]
    """A capsule within 30 degrees of the vertical touched the floor during the step."""


def record(config: AntConfig, policy: mcpjax.Policy | None) -> Cases:
    """Steps of the policy, or of uniformly random actions, in 100-step episodes."""
    model, random = ant_model(config), np.random.default_rng(0)
    data = mujoco.MjData(model)
    rows = []
    for step in range(STATES):
        if step % 100 == 0:
            mujoco.mj_resetData(model, data)
            data.qpos += random.uniform(-0.1, 0.1, model.nq)
            angle = random.integers(4) * np.pi / 2
        # Every engine is handed float32, so the oracle starts from the same rounded state.
        before = Physics(*(np.float32(getattr(data, name)) for name in Physics._fields))
        data.qpos, data.qvel = before.qpos, before.qvel
        obs = np.r_[data.qpos[2:], data.qvel, np.cos(angle), np.sin(angle)]
        ctrl = np.float32(policy.predict(obs)[0] if policy else random.uniform(-1, 1, model.nu))
        data.ctrl, steep = ctrl, False
        for _ in range(config.substeps):
            mujoco.mj_step(model, data)
            capsules = [g for g in data.contact.geom2 if model.geom_type[g] == CAPSULE]
            steep |= any(abs(data.geom_xmat[g, 8]) > np.cos(np.pi / 6) for g in capsules)
        rows.append((before, ctrl, data.qpos.copy(), steep))
    return Cases(*jax.tree.map(lambda *column: np.array(column), *rows))


def compare_steps(config: AntConfig, engine: str, cases: dict[str, Cases]) -> None:
    stepper = make_engine(engine, ant_model(config), config.substeps, MAX_CONTACTS)
    step = jax.jit(jax.vmap(stepper.step))
    for name, case in cases.items():
        error = np.abs(np.asarray(step(case.before, case.ctrl)[0].qpos) - case.qpos).max(axis=1)
        close = error <= TOLERANCE
        print(
            f"{engine}, {name}: median {np.median(error):.0e}, 99th percentile "
            f"{np.percentile(error, 99):.0e}, {close.mean():.2%} within {TOLERANCE}; "
            f"{close[~case.steep].mean():.2%} of the {(~case.steep).sum()} steps "
            "without a steep capsule on the floor",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=16)
    episodes = parser.parse_args().episodes
    folder = RunFolder.open(RUN)
    config, stored = folder.config().task, load_policy(folder, "best")
    assert isinstance(config, AntConfig)
    print(f"{machine.describe()}; {config.integrator} x {config.substeps}", flush=True)
    cases = {"policy": record(config, mcpjax.load(RUN, seed=0)), "random": record(config, None)}
    for engine in ENGINES:
        compare_steps(config, engine, cases)
    for engine in ENGINES if episodes else ():
        scores = Scorer(stored.agent, config, engine, episodes)(stored.params, seed=0)
        print(f"{engine}: {scores}", flush=True)


if __name__ == "__main__":
    main()
