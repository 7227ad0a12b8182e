"""Joystick policies on MuJoCo C, under noise, randomisation and pushes.

The rows for MuJoCo Menagerie's robots need its clone in the folder `mujoco_menagerie`.
"""

from functools import partial
from pathlib import Path

from benchmarks import menagerie_g1, playground_go1, tables
from benchmarks.runs import Metrics, Runs, Trained

EPISODES = 256
EXAMPLES = Path(__file__).parents[1] / "examples"
UNSEEN_TERRAIN = "--task.terrain-seed=2"
"""Training has the terrain of seed 0, and chooses its best policy on that of seed 1."""


def errors(found: Metrics) -> Metrics:
    return {
        "velocity error, m/s": found["velocity_error_mean"],
        "turning error, rad/s": found["turning_error_mean"],
        "falls, %": 100 * found["terminated_rate"],
    }


def evaluated(run: Trained, *flags: object) -> Metrics:
    return errors(run.evaluate(EPISODES, UNSEEN_TERRAIN, *flags)) | run.cost()


def shipped(recipe: str, runs: Runs, seed: int) -> Metrics:
    return evaluated(runs.trained(recipe, seed))


def flat_policy_on_rough_terrain(runs: Runs, seed: int) -> Metrics:
    run = runs.trained("go1-joystick", seed)
    return errors(run.evaluate(EPISODES, UNSEEN_TERRAIN, "--task.terrain=rough"))


def sharp_turn(runs: Runs, seed: int) -> Metrics:
    run = runs.trained("g1-joystick", seed)
    return errors(run.evaluate(32, "--task.command", 0.8, 0, 0.8))


def blind(runs: Runs, seed: int) -> Metrics:
    teacher = runs.trained("go1-rough", seed)
    return evaluated(runs.trained("go1-rough-blind", seed, "--teacher", teacher.path))


def menagerie(robot: str, recipe: str, runs: Runs, seed: int) -> Metrics:
    task = "--import", EXAMPLES / f"{robot}_joystick.py"
    return evaluated(runs.trained(f"{recipe} --task.name {robot}-joystick", seed, *task), *task)


def on_playground_go1(runs: Runs, seed: int) -> Metrics:
    found = playground_go1.play(runs.trained("go1-joystick", seed).path)
    return {"velocity error, m/s": found["error"], "falls, %": 100 * found["falls"]}


def on_menagerie_g1(runs: Runs, seed: int) -> Metrics:
    scene = Path("mujoco_menagerie/unitree_g1/scene_mjx.xml")
    return menagerie_g1.play(runs.trained("g1-joystick", seed).path, scene)


TABLES = {
    "joystick": {
        "`go1-joystick`": partial(shipped, "go1-joystick"),
        "`g1-joystick`": partial(shipped, "g1-joystick"),
        "the same, at 0.8 m/s and 0.8 rad/s": sharp_turn,
        "Menagerie's Go2": partial(menagerie, "go2", "go1-joystick"),
        "Menagerie's H1": partial(menagerie, "h1", "g1-joystick"),
    },
    "terrain": {
        "`go1-rough`": partial(shipped, "go1-rough"),
        "`go1-rough-blind`": blind,
        "`go1-joystick`, trained on flat ground": flat_policy_on_rough_terrain,
    },
    "exported": {
        "`go1-joystick` on MuJoCo Playground's Go1": on_playground_go1,
        "`g1-joystick` on Menagerie's G1": on_menagerie_g1,
    },
}

if __name__ == "__main__":
    tables.main(TABLES, __doc__)
