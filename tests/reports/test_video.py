from pathlib import Path

import imageio_ffmpeg
import numpy as np
import pytest
from PIL import Image, ImageSequence

from mcpjax.cli.main import main
from mcpjax.reports.rendering.painter import BAR_COLOUR
from tests import probes
from tests.carts import Cart
from tests.reports.replays import scene_of

RENDER = ["render", "pretrained:ant-mcp", "--steps", "12", "--size", "240", "180"]
TINY = {"steps": 192, "engine": "native", "eval": {"every": 0}, "policy": {"kind": "mcp"}}
TINY |= {"task": {"name": Cart, "episode_steps": 5}}


@pytest.fixture(autouse=True)
def headless(monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "MUJOCO_GL"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def no_opengl(monkeypatch, tmp_path_factory):
    """New processes fail to load the bindings, as they do where the libraries are missing."""
    shadow = tmp_path_factory.mktemp("shadow")
    for module in ("OpenGL", "glfw"):
        (shadow / f"{module}.py").write_text("raise ImportError('no such library')")
    monkeypatch.setenv("PYTHONPATH", str(shadow))


def test_a_gif_follows_the_ant_and_shows_the_arrow_and_the_gate(opengl):
    assert main([*RENDER, "--task.headings", "0"]) == 0
    with Image.open("ant-mcp-video.gif") as gif:
        assert (gif.n_frames, gif.size, gif.info["duration"]) == (12, (240, 180), 50)
        frames = np.array([frame.convert("RGB") for frame in ImageSequence.Iterator(gif)], int)
    bars = (np.abs(frames - BAR_COLOUR).max(axis=-1) < 30).sum(axis=(1, 2))
    assert bars.min() > 100 and len(set(bars)) > 6
    _, _, columns = np.nonzero(frames[..., 0] > 2.5 * frames[..., 1:].max(axis=-1) + 20)
    assert columns.mean() > 130, "the red arrow points right, along +x"


@pytest.mark.slow
def test_skills_are_shown_side_by_side(opengl):
    flags = ["--steps", "16", "--size", "480", "270", "--out", "car.gif"]
    assert main(["render", "pretrained:car-skills", *flags]) == 0
    with Image.open("car.gif") as gif:
        gif.seek(gif.n_frames - 1)
        tiles = np.array(gif.convert("RGB"), int).reshape(3, 90, 4, 120, 3).swapaxes(1, 2)
    red = (tiles[..., 0] > 2.5 * tiles[..., 1:].max(axis=-1) + 20).reshape(12, 90, 120)
    assert red.any(axis=(1, 2)).tolist() == [True] * 10 + [False] * 2
    assert np.ptp([np.nonzero(car)[1].mean() for car in red[:10]]) > 10


@pytest.mark.slow
def test_an_mp4_from_the_side_and_without_the_overlay(opengl):
    flags = ["--out", "new folder/ant.MP4", "--camera", "side", "--overlay", "false"]
    assert main([*RENDER, *flags]) == 0
    _, *frames = imageio_ffmpeg.read_frames("new folder/ant.MP4")
    picture = np.frombuffer(frames[0], np.uint8).reshape(180, 240, 3).astype(int)
    assert len(frames) == 12 and picture[:5].min() > 150, "the sky, with no dark bar over it"
    assert np.abs(picture - BAR_COLOUR).max(axis=-1).min() > 30


def test_the_viewer_says_that_there_is_no_display(capsys, monkeypatch):
    monkeypatch.setattr("sys.platform", "linux")
    assert main(["view", "pretrained:ant-mcp"]) == 2
    assert "needs a display" in capsys.readouterr().err


@pytest.mark.slow
def test_without_opengl_a_video_names_the_remedy_and_a_replay_works(no_opengl, capsys):
    assert main(RENDER) == 2
    assert "libosmesa6" in capsys.readouterr().err
    assert not list(Path().iterdir())
    assert main([*RENDER, "--out", "ant.html"]) == 0
    page = Path("ant.html").read_text()
    assert "connect to the internet" in page and '("notice").remove()' in page
    replay = scene_of(page)
    torso = np.array([state["pos"][0] for state in replay["states"]["x"]])
    assert len(torso) == 12 and np.linalg.norm(torso[-1, :2] - torso[0, :2]) > 0.3
    assert replay["opt"]["timestep"] == pytest.approx(0.05)


@pytest.mark.slow
def test_videos_during_training_leave_the_weights_alone(opengl, own_catalogue, request, capsys):
    filmed = probes.train("filmed", log={"video_every": 1000}, **TINY)
    assert imageio_ffmpeg.count_frames_and_secs(filmed.path / "media/video-192.mp4")[0] == 5

    request.getfixturevalue("no_opengl")
    run = probes.train("run", log={"video_every": 64, "gates_every": 128}, **TINY)
    assert capsys.readouterr().err.count("libosmesa6") == 1, "without OpenGL it warns once"
    assert {path.name for path in run.path.glob("media/*")} == {"gates-128.png", "gates-192.png"}
    assert probes.arrays(filmed) == probes.arrays(run)


def test_mistakes(finished, capsys):
    assert main([*RENDER, "--out", "ant.avi"]) == 2
    assert "must end in .gif, .mp4 or .html" in capsys.readouterr().err
    assert main(["render", "pretrained:car-skills", "--out", "car.html"]) == 2
    assert "Give --skill N" in capsys.readouterr().err
    assert main(["render", str(finished.path), "--out", "probe.gif"]) == 2
    assert "no MuJoCo scene" in capsys.readouterr().err
