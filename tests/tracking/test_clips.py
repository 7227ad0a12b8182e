"""Files give the motion that they hold, or a message that names what is wrong."""

import pickle
from pathlib import Path

import mujoco
import numpy as np
import pytest

from mcpjax import UsageError
from mcpjax.tasks.g1 import G1Tracking
from mcpjax.tracking import Clip
from mcpjax.tracking.clips import Layout, read_clips
from mcpjax.tracking.reference import Parts, reference_tables, resampled
from tests.tracking.robots import AS_CSV, WALK, Walker

MODEL = Walker().model
JOINTS = [MODEL.joint(index).name for index in range(1, MODEL.njnt)]
BY_DEPTH = [0, 1, 2, 6, 7, 8, 3, 9, 4, 5, 10, 11]
LINES = [",".join(map(repr, row)) for row in AS_CSV.tolist()]


def read(name, **layout):
    return read_clips([Path(name)], MODEL, Layout(**layout))[0]


def with_joints(poses, order):
    return np.hstack([poses[:, :7], poses[:, 7:][:, order]])


def mjlab(order=slice(None), fps=30):
    data, places, turns = mujoco.MjData(MODEL), [], []
    for data.qpos in WALK:
        mujoco.mj_kinematics(MODEL, data)
        places.append(data.xpos[1:].copy())
        turns.append(data.xquat[1:].copy())
    joints = WALK[:, 7:][:, order]
    speeds = np.gradient(joints, 1 / 30, axis=0)
    bodies = {"body_pos_w": places, "body_quat_w": turns}
    return {"fps": [fps], "joint_pos": joints, "joint_vel": speeds, **bodies}


@pytest.mark.parametrize(
    "text",
    [
        "\n".join(LINES),
        "\ufeff" + "\r\n".join(LINES) + "\r\n\r\n",
        "\n".join(line.replace(",", ", ") + "," for line in LINES),
        "\n".join([",".join(map(str, range(19))), *LINES]),
        "\n".join(["# x,y,z,qx,qy,qz,qw," + ",".join(JOINTS), *LINES]),
    ],
    ids=["plain", "from Excel", "spaces and a last comma", "from pandas", "with a header"],
)
def test_a_csv_file_as_people_save_it(text):
    Path("walk.csv").write_bytes(text.encode())
    np.testing.assert_allclose(read("walk.csv", fps=30).qpos, WALK, atol=1e-12)


@pytest.mark.parametrize(
    "arrays",
    [
        {"qpos": WALK, "fps": 30},
        {"qpos": with_joints(WALK, np.s_[::-1]), "fps": 30, "joint_names": JOINTS[::-1]},
        mjlab(),
        mjlab(BY_DEPTH),
    ],
    ids=["qpos", "named joints", "mjlab", "Isaac Lab's order"],
)
def test_an_npz_file(arrays):
    np.savez("walk.npz", **arrays)
    clip = read("walk.npz")
    assert (clip.name, clip.fps) == ("walk", 30)
    np.testing.assert_allclose(np.abs(clip.qpos), np.abs(WALK), atol=1e-12)
    np.testing.assert_allclose(clip.qpos[:, 7:], WALK[:, 7:], atol=1e-12)


@pytest.mark.parametrize(
    ("poses", "layout", "message"),
    [
        (AS_CSV, {"fps": 0}, "does not say its frame rate"),
        (AS_CSV, {"fps": 1 / 30}, "must be from 5 to 1000"),
        (AS_CSV, {"fps": 300}, "Check task.fps"),
        (AS_CSV[:, :-1], {}, "has 18 columns. A frame of this robot has 19"),
        (AS_CSV[:1], {}, "at least 2 frames"),
        (np.vstack([AS_CSV, np.full(19, np.nan)]), {}, "Frame 62 holds a NaN"),
        (np.roll(AS_CSV, 3, axis=1), {}, "must be a unit quaternion"),
        (WALK, {}, "Give --task.quaternion-order wxyz"),
        (AS_CSV, {"quaternion_order": "wxyz"}, "Give --task.quaternion-order xyzw"),
        (with_joints(AS_CSV, BY_DEPTH), {}, "try --task.joint-order breadth_first"),
        (AS_CSV * np.repeat([3, 1], [2, 17]), {}, "feet would mostly slide"),
        (AS_CSV * np.repeat([1, 57.3], [7, 12]), {}, "must be in radians"),
        (AS_CSV * np.repeat([100, 1], [3, 16]), {}, "must be in metres"),
    ],
)
def test_a_misread_csv_file_is_refused(poses, layout, message):
    np.savetxt("walk.csv", poses, delimiter=",")
    with pytest.raises(UsageError, match=message):
        read("walk.csv", **{"fps": 30} | layout)


def test_swapped_arms_are_named():
    model = G1Tracking().model
    qpos = np.tile(model.key("home").qpos, (2, 1))
    qpos[:, [23, 30]] = 0.5, -0.5
    np.savez("wide.npz", qpos=qpos, fps=30)
    np.savez("swapped.npz", qpos=np.hstack([qpos[:, :22], qpos[:, 29:], qpos[:, 22:29]]), fps=30)
    assert read_clips([Path("wide.npz")], model, Layout())[0].qpos[0, 23] == 0.5
    with pytest.raises(UsageError, match=r"the limb that begins at left_shoulder_pitch_joint\."):
        read_clips([Path("swapped.npz")], model, Layout())


def test_the_settings_that_the_messages_name_read_those_files():
    np.savetxt("walk.csv", with_joints(WALK, BY_DEPTH), delimiter=",")
    clip = read("walk.csv", fps=30, quaternion_order="wxyz", joint_order="breadth_first")
    np.testing.assert_allclose(clip.qpos, WALK, atol=1e-12)
    np.savetxt("high.csv", AS_CSV + np.eye(19)[2], delimiter=",")
    assert read("high.csv", fps=30, is_checked=False).qpos[0, 2] > 1.8


@pytest.mark.parametrize(
    ("arrays", "fps", "message"),
    [
        ({"qpos": WALK}, 0, "does not say its frame rate"),
        ({"qpos": WALK, "fps": 30}, 60, "task.fps is 60, and walk.npz says 30"),
        ({"qpos": WALK[0], "fps": 30}, 0, r"the shape \(19,\)"),
        ({"poses": WALK}, 30, "It has: poses"),
        (mjlab(fps=50), 0, "implies about 30"),
        (mjlab(np.roll(range(12), 6)), 0, "do not put the bodies at its own body_pos_w"),
        (mjlab() | {"body_quat_w": np.zeros((61, 4))}, 0, "must have the shape"),
    ],
)
def test_a_misread_npz_file_is_refused(arrays, fps, message):
    np.savez("walk.npz", **arrays)
    with pytest.raises(UsageError, match=message):
        read("walk.npz", fps=fps)


def test_text_that_is_no_table_of_numbers_is_refused_by_its_line():
    Path("walk.csv").write_text("\n".join([*LINES[:2], "oops" + LINES[2]]))
    with pytest.raises(UsageError, match=r"Line 3 of walk\.csv must hold only numbers"):
        read("walk.csv", fps=30)
    Path("walk.csv").write_text("\n".join(LINES).replace(",", ";"))
    with pytest.raises(UsageError, match="Separate the numbers by commas"):
        read("walk.csv", fps=30)


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("unpickled"),)


def test_nothing_is_unpickled():
    np.savez("objects.npz", qpos=np.array([Trap()]), fps=30)
    for name in ("walk.pkl", "renamed.npz"):
        Path(name).write_bytes(pickle.dumps(Trap()))
    for name in ("objects.npz", "walk.pkl", "renamed.npz"):
        with pytest.raises(UsageError, match=r"[Pp]ickle"):
            read(name)
    assert not Path("unpickled").exists()


def test_resampling_turns_the_shortest_way_and_gives_velocities():
    qpos = np.tile(MODEL.qpos0, (2, 1))
    # A quarter turn in 0.2 s, written with the other sign of its quaternion.
    qpos[1, :8] = 0.4, 0, qpos[0, 2], -(0.5**0.5), 0, 0, -(0.5**0.5), 0.2
    poses, speeds = resampled(Clip("turn", qpos, 5), MODEL, 0.1)
    np.testing.assert_allclose(poses[1, [0, 3, 6, 7]], [0.2, 0.92388, 0.38268, 0.1], atol=1e-5)
    np.testing.assert_allclose(speeds[:, [0, 5, 6]], [[2, 2.5 * np.pi, 1]] * 3, atol=1e-9)


def test_clips_follow_each_other_in_the_tables_and_stand_on_the_floor():
    clips = [Clip("high", WALK[:4] + 0.03 * np.eye(19)[2], 30), Clip("walk", WALK[:3], 30)]
    tables = reference_tables(clips, MODEL, 1 / 30, Parts(["left_foot"], Walker.feet, [3]))
    assert tables["first"].tolist() == [0, 0, 0, 0, 4, 4, 4]
    assert tables["last"].tolist() == [3, 3, 3, 3, 6, 6, 6]
    np.testing.assert_allclose(tables["feet"][..., 2].min(axis=1), 0, atol=1e-6)
    with pytest.raises(UsageError, match="the limit is 200,000"):
        reference_tables([Clip("long", WALK, 5)], MODEL, 1e-5, Parts([], [], []))
