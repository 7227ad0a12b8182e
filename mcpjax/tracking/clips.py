"""Reading motion clips from CSV and npz files. Nothing is ever unpickled."""

import csv
import io
import zipfile
import zlib
from pathlib import Path
from typing import Literal, NamedTuple

import mujoco
import numpy as np
from numpy.typing import NDArray

from mcpjax.config.inputs import MOST_BYTES
from mcpjax.errors import UsageError
from mcpjax.legged import robot
from mcpjax.tracking import checks
from mcpjax.tracking.checks import Poses

QuaternionOrder = Literal["usual", "xyzw", "wxyz"]
JointOrder = Literal["model", "breadth_first"]
FRAME_RATES = (5.0, 1000.0)
_OF_MJLAB = ("joint_pos", "body_pos_w", "body_quat_w")


class Clip(NamedTuple):
    """A motion of the robot."""

    name: str
    qpos: NDArray[np.float64]
    """The model's `qpos` in each frame. Quaternions are w, x, y, z, as in MuJoCo."""
    fps: float
    """The frames in a second."""


class Layout(NamedTuple):
    """What the user says about their files."""

    fps: float = 0.0
    quaternion_order: QuaternionOrder = "usual"
    joint_order: JointOrder = "model"
    is_checked: bool = True


class _Contents(NamedTuple):
    """A file's poses, with the quaternion and the joints still in the file's order."""

    poses: Poses
    quaternion_order: str
    fps: float = 0.0
    joint_names: list[str] | None = None
    bodies: NDArray[np.float64] | None = None
    joint_speeds: Poses | None = None


def read_clips(files: list[Path], model: mujoco.MjModel, layout: Layout) -> list[Clip]:
    """Read the files, and refuse any that does not fit the model."""
    contents = [_read(file, model) for file in files]
    # In a folder of both kinds, the frame rate is meant for the files that have none.
    is_for_all = all(each.fps for each in contents)
    clips = []
    for file, each in zip(files, contents, strict=True):
        if layout.fps and is_for_all and not np.isclose(each.fps, layout.fps, rtol=2e-3):
            raise UsageError(
                f"task.fps is {layout.fps:g}, and {file} says {each.fps:g}. Give --task.fps 0."
            )
        try:
            clips.append(_clip(file.stem, each, model, layout))
        except checks.Misfit as error:
            raise UsageError(f"{file} does not fit the robot. {error}") from None
    return clips


def _clip(name: str, contents: _Contents, model: mujoco.MjModel, layout: Layout) -> Clip:
    if not (fps := contents.fps or layout.fps):
        raise UsageError(
            f"The clip {name} does not say its frame rate. Give it, as in --task.fps 60. "
            "The clips of G1 Moves have 60 frames a second, and those of LAFAN1 have 30."
        )
    if not FRAME_RATES[0] <= fps <= FRAME_RATES[1]:
        raise UsageError(
            f"The clip {name} would have {fps:g} frames a second. A frame rate must be from "
            f"{FRAME_RATES[0]:g} to {FRAME_RATES[1]:g}."
        )
    checks.check_numbers(contents.poses, model)
    is_usual = layout.quaternion_order == "usual"
    order = contents.quaternion_order if is_usual else layout.quaternion_order
    other = "xyzw" if order == "wxyz" else "wxyz"
    orders = _joint_orders(contents, model, layout.joint_order)
    qpos, *reordered = (_as_qpos(contents.poses, model, order, x) for x in orders.values())
    if contents.bodies is not None:
        qpos = checks.matching_bodies([qpos, *reordered], contents.bodies, model)
    if contents.joint_speeds is not None:
        checks.check_frame_rate(contents.poses, contents.joint_speeds, fps)
    if layout.is_checked:
        flags = [f"--task.joint-order {x}" for x in list(orders)[1:]]
        readings = dict(zip(flags, reordered, strict=True))
        flipped = _as_qpos(contents.poses, model, other, next(iter(orders.values())))
        checks.check_motion(qpos, fps, model, readings, flipped, other)
    return Clip(name, qpos, fps)


def _joint_orders(
    contents: _Contents, model: mujoco.MjModel, asked: str
) -> dict[str, NDArray[np.intp]]:
    """Return for each of the model's joints its column. The first order is the expected one."""
    ids = robot.hinges_of(model).ids
    if (names := contents.joint_names) is not None:
        own = [model.joint(index).name for index in ids]
        if sorted(names) != sorted(own):
            raise checks.Misfit(f"Its joint_names must be these, in any order: {', '.join(own)}.")
        return {"named": np.array([names.index(name) for name in own])}
    depths = np.zeros(model.nbody, int)
    for body in range(1, model.nbody):
        depths[body] = depths[model.body_parentid[body]] + (model.body_jntnum[body] > 0)
    by_depth = np.argsort(depths[model.jnt_bodyid[ids]], kind="stable")
    orders = {"model": np.arange(len(ids)), "breadth_first": np.argsort(by_depth)}
    return {asked: orders[asked]} | orders


def _as_qpos(poses: Poses, model: mujoco.MjModel, order: str, columns: NDArray[np.intp]) -> Poses:
    qpos, angles = poses.copy(), robot.hinges_of(model).angles
    qpos[:, angles] = poses[:, angles][:, columns]
    if robot.floats(model):
        quaternions = np.roll(poses[:, 3:7], int(order == "xyzw"), axis=1)
        qpos[:, 3:7] = quaternions / np.linalg.norm(quaternions, axis=1, keepdims=True)
    return qpos


def _read(file: Path, model: mujoco.MjModel) -> _Contents:
    if not (reader := {".csv": _read_csv, ".npz": _read_npz}.get(file.suffix.lower())):
        raise UsageError(
            f"{file} is neither a .csv nor an .npz file. Save the poses with "
            "numpy.savez(path, qpos=qpos, fps=fps). Pickles are not read, since they can run code."
        )
    try:
        return reader(file, model)
    except OSError as error:
        raise UsageError(f"Cannot read {file}: {error.strerror or error}.") from None


def _read_csv(file: Path, model: mujoco.MjModel) -> _Contents:
    try:
        reader = csv.reader(io.StringIO(file.read_text(encoding="utf-8-sig")))
        rows = [(reader.line_num, row) for row in reader if "".join(row).strip()]
    except (UnicodeDecodeError, csv.Error):
        raise UsageError(f"{file} is not a CSV file in UTF-8. Save it as that.") from None
    frames, names = list[NDArray[np.float64]](), None
    for index, (line, row) in enumerate(rows):
        cells = row if row[-1].strip() else row[:-1]
        if len(cells) != model.nq:
            advice = " Separate the numbers by commas, and write decimals with a point."
            has_other_separator = ";" in "".join(cells) or len(cells) == 1
            raise UsageError(
                f"Line {line} of {file} has {len(cells)} columns. {checks.columns_of(model)}"
                + advice * has_other_separator
            )
        if index == 0 and _is_header(cells):
            names = _joint_names(cells, model)
            continue
        try:
            frames.append(np.array(cells, float))
        except ValueError as error:
            raise UsageError(f"Line {line} of {file} must hold only numbers: {error}.") from None
    return _Contents(np.reshape(frames, (-1, model.nq)), "xyzw", joint_names=names)


def _is_header(cells: list[str]) -> bool:
    """pandas numbers the columns that have no names."""
    is_text = all(cell.strip().lstrip("# ")[:1].isalpha() for cell in cells)
    return is_text or cells == list(map(str, range(len(cells))))


def _joint_names(header: list[str], model: mujoco.MjModel) -> list[str] | None:
    """Return the header's names for the joints, if it has any of the model's."""
    hinges = robot.hinges_of(model)
    names = [cell.strip() for cell in header[hinges.angles]]
    return names if any(model.joint(index).name in names for index in hinges.ids) else None


def _read_npz(file: Path, model: mujoco.MjModel) -> _Contents:
    wanted = ("qpos", *_OF_MJLAB, "joint_vel", "fps", "joint_names")
    try:
        with zipfile.ZipFile(file) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MOST_BYTES:
                raise UsageError(f"{file} holds more than the limit of {MOST_BYTES:,} bytes.")
        with np.load(file, allow_pickle=False) as stored:
            keys, arrays = list(stored), {name: stored[name] for name in wanted if name in stored}
        names = arrays.pop("joint_names", None)
        names = None if names is None else names.astype(str).ravel().tolist()
        arrays = {name: np.asarray(x, float) for name, x in arrays.items()}
        fps = arrays["fps"].item() if "fps" in arrays else 0.0
    except UsageError:
        raise
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise UsageError(
            f"{file} must be an npz file of plain arrays, with no pickled object: {error}."
        ) from None
    if "qpos" in arrays:
        return _Contents(arrays["qpos"], "wxyz", fps, names)
    if not arrays.keys() >= set(_OF_MJLAB):
        raise UsageError(
            f"{file} needs the array qpos, or else mjlab's {', '.join(_OF_MJLAB)}. It has: "
            f"{', '.join(keys) or 'nothing'}."
        )
    joints, places, turns = (arrays[name] for name in _OF_MJLAB)
    if not (joints.ndim == 2 and places.shape[::2] == (len(joints), 3) and places.ndim == 3) or (
        turns.shape != (*places.shape[:2], 4) or not places.size
    ):
        raise UsageError(
            f"In {file}, joint_pos must have the shape (frames, joints), body_pos_w (frames, "
            "bodies, 3), and body_quat_w (frames, bodies, 4)."
        )
    poses = np.hstack([places[:, 0], turns[:, 0], joints]) if robot.floats(model) else joints
    return _Contents(poses, "wxyz", fps, names, places, arrays.get("joint_vel"))
