"""Where published models come from: MJCF files, dm_control's suite and Gymnasium's tasks."""

import json
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import mujoco

CONTROL_STEP = 0.02
LIBRARIES = {
    "dm_control": """acrobot-swingup ball_in_cup-catch cartpole-swingup cheetah-run dog-run
        finger-spin fish-swim hopper-hop humanoid-run humanoid_CMU-run lqr-lqr_6_2
        manipulator-bring_ball pendulum-swingup point_mass-easy quadruped-run quadruped-escape
        quadruped-fetch reacher-hard stacker-stack_4 swimmer-swimmer6 walker-run""",
    "gymnasium": """Ant HalfCheetah Hopper Humanoid HumanoidStandup InvertedDoublePendulum
        InvertedPendulum Pusher Reacher Swimmer Walker2d""",
}


class Published(NamedTuple):
    model: mujoco.MjModel
    substeps: int
    start: dict[str, Any]
    """Fields of `mjData` that replace those of the first keyframe."""


def find(places: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Yield each model's name, and the source that `load` takes."""
    for place in places:
        if place in LIBRARIES:
            yield from ((f"{place}/{x}", f"{place}:{x}") for x in LIBRARIES[place].split())
            continue
        path = Path(place).resolve()
        if not (files := [path] if path.is_file() else sorted(path.rglob("*.xml"))):
            sys.exit(f"{place} has no MJCF file. Give a file, a folder, {' or '.join(LIBRARIES)}.")
        yield from ((f"{file.parent.name}/{file.stem}", str(file)) for file in files)


def load(source: str) -> Published:
    library, _, name = source.partition(":")
    if library == "dm_control":
        return _from_dm_control(*name.split("-"))
    if library == "gymnasium":
        return _from_gymnasium(name)
    # Unlike from_xml_path, this does not keep the spec, which holds the meshes a second time.
    model, notes = mujoco.MjSpec.from_file(source).compile(), Path(source).with_suffix(".json")
    given = json.loads(notes.read_text()) if notes.exists() else {}
    substeps = given.get("substeps", max(1, round(CONTROL_STEP / model.opt.timestep)))
    return Published(model, substeps, {x: given[x] for x in ("qpos", "ctrl") if x in given})


def _from_dm_control(domain: str, task: str) -> Published:
    os.environ["MUJOCO_GL"] = "disable"
    from dm_control import suite

    env = suite.load(domain, task, task_kwargs={"random": 0})
    # The quadruped's terrain is drawn at a reset, which would also upload it to a renderer.
    type(env.physics).contexts = None
    env.reset()
    substeps = round(env.control_timestep() / env.physics.timestep())
    return Published(env.physics.model.ptr, substeps, {"qpos": env.physics.data.qpos.copy()})


def _from_gymnasium(name: str) -> Published:
    import gymnasium

    env = gymnasium.make(f"{name}-v5").unwrapped
    env.reset(seed=0)
    return Published(env.model, env.frame_skip, {"qpos": env.data.qpos.copy()})
