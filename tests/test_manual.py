"""The README, the quick start and the notebooks, run as they are written, on a tiny budget."""

import importlib.metadata
import re
import shlex
import sys
from pathlib import Path

import nbformat
import pytest
from IPython.core.interactiveshell import InteractiveShell

from benchmarks.install import blocks_of
from mcpjax.cli.main import main
from mcpjax.config.recipes import RECIPES
from mcpjax.runs.request import Request
from mcpjax.config.settings import apply
from tests import reference
from tests.probes import ROOT

NOTEBOOKS = sorted(ROOT.glob("notebooks/*.ipynb"))
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
TINY = {"ppo.envs": 2, "ppo.rollout_steps": 5, "ppo.minibatches": 1, "ppo.epochs": 1, "devices": 1}
TINY |= {"task.episode_steps": 5, "eval.episodes": 2}
FLAGS = {"render": ["--steps", "3", "--size", "128", "96"], "eval": ["--episodes", "2"]}

pytestmark = pytest.mark.usefixtures("opengl")


@pytest.fixture(autouse=True)
def one_tiny_update(monkeypatch):
    def shrunk(request, preset, tuned=Request._with_preset):
        config = apply(tuned(request, preset), TINY)
        return apply(config, {"steps": config.ppo.batch_size})

    monkeypatch.setattr(Request, "_with_preset", shrunk)
    monkeypatch.setattr("mcpjax.methods.scheme._check_budget", lambda config: None)
    monkeypatch.setattr("mcpjax.reports.rendering.camera.VIDEO_SIZE", (128, 96))


def run_line(line):
    """`.ci/run` runs the installs and the tests."""
    for command in line.split("&&"):
        program, *arguments = shlex.split(command, comments=True)
        if program not in ("pip", "pytest", "apt-get"):
            assert program == "mcpjax", line
            assert main([*arguments, *FLAGS.get(arguments[0], [])]) == 0, line


@pytest.mark.parametrize("page", ["README.md", "docs/quick-start.md"])
def test_every_command_and_snippet(page):
    Path("examples").symlink_to(ROOT / "examples")
    blocks = blocks_of(ROOT / page)
    assert len(blocks) > 3
    names = {}
    for language, text in blocks:
        if language == "python":
            exec(text, names)
        elif language == "toml":
            Path(text.split()[1]).write_text(text)
        else:
            assert language == "sh"
            for line in text.splitlines():
                run_line(line)


@pytest.fixture
def shell(monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(Path.cwd()))
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    shell = InteractiveShell()
    # IPython itself would go on after a command has failed.
    shell.system = lambda line: run_line(shell.var_expand(line, depth=1))
    # It would draw each result a second time, and its own displayhook belongs to a terminal.
    shell.displayhook.compute_format_data = lambda result: ({}, {})
    return shell


def code_cells(path):
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


@pytest.mark.filterwarnings("ignore:To exit")
@pytest.mark.parametrize(
    ("present", "extra"), [("", ""), ("nvidia-smi", "[cuda]"), ("libtpu", "[tpu]")]
)
def test_the_first_cell_installs_for_the_runtime(present, extra, shell, monkeypatch):
    (first,) = {code_cells(path)[0].source for path in NOTEBOOKS}
    installs = []
    shell.register_magic_function(installs.append, magic_name="pip")
    shell.user_ns["input"] = lambda prompt: " ADDRESS "
    with monkeypatch.context() as patch:
        patch.setattr(
            "shutil.which", lambda name: installs if name == "mcpjax" else name == present
        )
        patch.setattr("importlib.util.find_spec", lambda name: name == present)
        patch.setattr("numpy.__version__", "2.0.2")
        assert "Restart" in str(shell.run_cell(first).error_in_exec)
        patch.setattr("numpy.__version__", importlib.metadata.version("numpy"))
        shell.run_cell(first).raise_error()
    assert installs == [f'install --quiet --upgrade "mcpjax{extra} @ git+ADDRESS"']


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook(path, shell, own_catalogue):
    cells = code_cells(path)
    assert not any(cell.outputs or cell.execution_count for cell in cells)
    shown = set()
    for cell in cells[1:]:
        assert "!mcpjax" not in cell.source
        (ran := shell.run_cell(cell.source)).raise_error()
        shown |= shell.display_formatter.format(ran.result)[0].keys()
        for start, example in (("<mujoco", "tripod.xml"), ("class Tripod", "tripod.py")):
            copied = "".join(cell.source.partition(start)[1:]).strip()
            assert copied in (ROOT / "examples" / example).read_text()
    assert "text/html" in shown


def test_the_reference_is_up_to_date():
    for name, page in reference.PAGES.items():
        assert page() == (ROOT / name).read_text(), "Run `python -m tests.reference`."


def test_every_recipe_is_in_the_manual_and_every_link_leads_somewhere():
    table = (ROOT / "docs/configuration.md").read_text()
    assert [name for name in RECIPES if f"`{name}`" not in table] == []
    for page in PAGES:
        for target, anchor in re.findall(r'(?:\]\(|src=")([^)"#]*)#?([\w-]*)', page.read_text()):
            other = page.parent / target if target else page
            assert other.exists(), (page.name, target)
            if anchor:
                titles = re.findall(r"^#+ (.*)", other.read_text().lower(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", t).replace(" ", "-") for t in titles]
