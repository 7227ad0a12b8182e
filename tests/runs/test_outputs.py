"""A command replaces its own earlier output, and no other file."""

from pathlib import Path

import pytest
from PIL import Image

import mcpjax
from mcpjax import UsageError
from mcpjax.reports.rendering.encoding import save_gif, save_mp4
from mcpjax.runs.outputs import refuse_other_file, write_report
from tests import probes


@pytest.mark.parametrize(
    ("write", "name"),
    [(mcpjax.export, "task.py"), (mcpjax.export, "other.onnx"), (mcpjax.render, "holiday.mp4")],
)
def test_another_file_is_left_alone(write, name):
    Path(name).write_text("import mcpjax")
    with pytest.raises(UsageError, match="its own earlier output"):
        write("pretrained:ant-mcp", name)
    assert Path(name).read_text() == "import mcpjax"


def test_our_own_models_and_videos_may_be_replaced(finished):
    refuse_other_file(mcpjax.export(finished, "policy.onnx"))
    for save, path in ((save_gif, Path("a.gif")), (save_mp4, Path("a.mp4"))):
        save([Image.new("RGB", (64, 64))] * 2, path, 0.05)
        refuse_other_file(path)


def test_a_report_replaces_only_the_files_of_earlier_reports():
    folder = Path("paper")
    for name in ("a.png", "b.png", "a.png"):
        write_report(folder, {"index.html": b"page", name: b"figure"})
    (folder / "metrics.csv").write_text("mine")
    before = probes.contents(folder)
    with pytest.raises(UsageError, match=r"metrics\.csv exists"):
        write_report(folder, {"index.html": b"another page", "metrics.csv": b""})
    assert probes.contents(folder) == before
