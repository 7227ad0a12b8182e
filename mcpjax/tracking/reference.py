"""The reference motion as tables, with a row for each control step of each clip."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import mujoco
import numpy as np
from numpy.typing import NDArray

from mcpjax.errors import UsageError
from mcpjax.legged import robot
from mcpjax.tracking.checks import Poses, floor_gaps
from mcpjax.tracking.clips import Clip
from mcpjax.tracking.feedforward import servo_targets

Tables = dict[str, NDArray[Any]]

MOST_STEPS = 200_000
"""The limit on the control steps of all clips together."""
PREVIEW_SECONDS = (0.0, 0.15, 0.35)
"""The policy sees where the base and the feet will be so long after the next step."""


class Parts(NamedTuple):
    """The bodies and sites that the reward compares, and the hinges that the policy observes."""

    bodies: Sequence[str]
    feet: Sequence[str]
    joints: Any


def reference_tables(
    clips: Sequence[Clip],
    model: mujoco.MjModel,
    dt: float,
    parts: Parts,
    with_targets: bool = False,
) -> Tables:
    """Return the tables of all clips, one after the other.

    `first` and `last` are the rows at which a row's clip begins and ends.
    """
    counts = [steps_of(clip, dt) for clip in clips]
    if sum(counts) > MOST_STEPS:
        raise UsageError(
            f"The clips last {sum(counts):,} control steps, and the limit is {MOST_STEPS:,}."
        )
    for clip in (clip for clip, count in zip(clips, counts, strict=True) if not count):
        raise UsageError(f"The clip {clip.name} is shorter than one control step of {dt:g} s.")
    each = [_tables(clip, model, dt, parts) for clip in clips]
    for own in each if with_targets else ():
        own["ctrl"] = _ahead(servo_targets(own["qpos"], own["qvel"], model, dt), 1)
    tables = {name: np.concatenate([x[name] for x in each], dtype=np.float32) for name in each[0]}
    rows, ends = np.add(counts, 1), np.cumsum(np.add(counts, 1))
    places = {"clip": np.arange(len(clips)), "first": ends - rows, "last": ends - 1}
    return tables | {name: np.repeat(np.int32(x), rows) for name, x in places.items()}


def steps_of(clip: Clip, dt: float) -> int:
    """Return the number of whole control steps that the clip lasts."""
    return int((len(clip.qpos) - 1) / clip.fps / dt + 1e-6)


def resampled(clip: Clip, model: mujoco.MjModel, dt: float) -> tuple[Poses, Poses]:
    """Return `qpos` and `qvel` at each control step. Rotations take the shortest way."""
    frames = np.arange(steps_of(clip, dt) + 1) * dt * clip.fps
    given, change = np.ascontiguousarray(clip.qpos, float), np.zeros(model.nv)
    before = np.minimum(frames.astype(int), len(given) - 2)
    qpos, qvel = given[before], np.zeros((len(frames), model.nv))
    for pose, frame, share in zip(qpos, before, frames - before, strict=True):
        mujoco.mj_differentiatePos(model, change, 1.0, given[frame], given[frame + 1])
        mujoco.mj_integratePos(model, pose, change, share)
    for step, velocity in enumerate(qvel):
        start, end = max(step - 1, 0), min(step + 1, len(qpos) - 1)
        mujoco.mj_differentiatePos(model, velocity, (end - start) * dt, qpos[start], qpos[end])
    return qpos, qvel


def _tables(clip: Clip, model: mujoco.MjModel, dt: float, parts: Parts) -> Tables:
    qpos, qvel = resampled(clip, model, dt)
    if robot.floats(model):
        # A retargeted motion is often a centimetre or two off the floor.
        qpos[:, 2] -= np.percentile(floor_gaps(qpos, model), 25)
    data, base, rows = mujoco.MjData(model), robot.base_of(model), []
    tracked = [model.body(name).id for name in parts.bodies]
    soles = [model.site(name).id for name in parts.feet]
    for pose in qpos:
        data.qpos = pose
        mujoco.mj_kinematics(model, data)
        rows.append((data.xpos[[base, *tracked]], data.site_xpos[soles], data.xmat[base].copy()))
    places, soles_at, mats = map(np.array, zip(*rows, strict=True))
    tables = {"qpos": qpos, "qvel": qvel, "bodies": places[:, 1:], "feet": soles_at}
    tables |= {"base_pos": places[:, 0], "base_mat": mats.reshape(-1, 3, 3)}
    tables["base_linvel"] = np.gradient(places[:, 0], dt, axis=0)
    return tables | {"preview": _preview(tables, model, dt, parts.joints)}


def _preview(tables: Tables, model: mujoco.MjModel, dt: float, joints: Any) -> NDArray[np.float64]:
    """Return what the policy sees of the coming motion, in the reference base's present axes."""
    place, mat, hinges = tables["base_pos"], tables["base_mat"], robot.hinges_of(model)

    def later(name: str, seconds: float = 0.0) -> Any:
        return _ahead(tables[name], 1 + round(seconds / dt))

    def local(vectors: Any) -> Any:
        return (vectors.reshape(len(mat), -1, 3) @ mat).reshape(len(mat), -1)

    parts = [later("qpos")[:, hinges.angles][:, joints], later("qvel")[:, hinges.speeds][:, joints]]
    parts += [place[:, 2:], mat[:, 2]]
    for seconds in PREVIEW_SECONDS:
        parts += [local(later("base_pos", seconds) - place)]
        parts += [local(later("base_mat", seconds)[:, :, 0])[:, 1:]]
        parts += [local(later("feet", seconds) - place[:, None])] if tables["feet"].size else []
    return np.hstack(parts)


def _ahead(table: NDArray[np.float64], steps: int) -> NDArray[np.float64]:
    return table[np.minimum(np.arange(len(table)) + steps, len(table) - 1)]
