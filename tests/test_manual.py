"""The README, the tutorials and the notebooks, run as they are written, on a tiny budget.

Every training is planned at its full size, which checks its settings. A pretrained policy then
stands in for its result if one fits. The others train for one update, if the page uses them.
"""

import dataclasses
import re
import shlex
import shutil
import sys
import types
from pathlib import Path

import nbformat
import pytest
from IPython.core.interactiveshell import InteractiveShell

import mcpjax
from mcpjax import legged, tracking
from mcpjax.api.launch import launch
from mcpjax.cli.main import main
from mcpjax.config.recipes import recipe_files
from mcpjax.reports.behaviour import skill_timeline
from mcpjax.reports.safety import hazard_map
from mcpjax.runs.folder import RunFolder, pretrained_names
from mcpjax.runs.plan import make_plan, refuse_ignored_settings
from tests import probes
from tests.probes import ROOT

NOTEBOOKS = sorted(ROOT.glob("notebooks/*.ipynb"))
RUNNABLE = [ROOT / "README.md", *sorted(ROOT.glob("docs/tutorials/*.md"))]
RUNNABLE += [ROOT / "docs/contributing/lanes.md"]
TINY = {"ppo.envs": 2, "ppo.rollout_steps": 5, "ppo.minibatches": 1, "ppo.epochs": 1, "steps": 10}
TINY |= {"task.episode_steps": 5, "eval.episodes": 2, "devices": 1, "engine": "native"}
FLAGS = {"render": ["--steps", "2"], "eval": ["--episodes", "1"]}
FLAGS["check"] = ["--engine", "native"]
KEYWORDS = {"render": {"steps": 2}, "evaluate": {"episodes": 1}}


@pytest.fixture
def budget(monkeypatch, own_catalogue):
    """Make everything cheap. If a test sets `text`, only the run folders that it names train."""
    chosen, twins = types.SimpleNamespace(text=None), set(pretrained_names())

    def cheap_launch(requests, callback=None):
        for path, request in requests.items():
            # A stand-in has no checkpoint, so a command that is repeated could not resume it.
            shutil.rmtree(path, ignore_errors=True)
            refuse_ignored_settings(plan := make_plan(request, RunFolder.at(path)))
        twin = f"pretrained:{plan.config.name}"
        if twin in twins and len(requests) == 1:
            twins.remove(twin)
            shutil.copytree(mcpjax.Run(twin), path)
        elif plan.config.task.name == "ant":
            for seed, path in enumerate(requests):
                probes.as_seed(mcpjax.Run("pretrained:ant-mcp"), path, seed)
        elif chosen.text is None or re.sub(r"/seed-\d+", "", path.as_posix()) in chosen.text:
            launch({path: tiny(request) for path, request in requests.items()}, callback)

    def tiny(request):
        return dataclasses.replace(request, explicit=request.explicit | TINY)

    monkeypatch.setattr("mcpjax.api.launch.launch", cheap_launch)
    for name, small in KEYWORDS.items():
        whole = getattr(mcpjax, name)
        monkeypatch.setattr(mcpjax, name, lambda *x, f=whole, s=small, **y: f(*x, **y | s))
    for name in ("STEPS", "HAZARD_STEPS"):
        monkeypatch.setattr(f"mcpjax.reports.page.{name}", 5)
    # tests/reports draws the videos, and the figures that no page asks for by name.
    monkeypatch.setattr("mcpjax.reports.rendering.camera.film", lambda *_: b"")
    monkeypatch.setattr("mcpjax.reports.page.PANELS", [skill_timeline, hazard_map])
    monkeypatch.setattr("mcpjax.reports.page.logged", lambda runs: [])
    return chosen


def blocks_of(page):
    """Return the language and the text of each block, and of each command in a table."""
    found = re.findall(r"```(\w*)\n(.*?)```|\| `(mcpjax [^`]*)` \|", page, re.DOTALL)
    return [("sh", cell) if cell else (language, text) for language, text, cell in found]


def run_line(line):
    """`.ci/run` runs the installs and the tests."""
    for command in line.split("&&"):
        program, *arguments = shlex.split(command, comments=True)
        if program not in ("pip", "pytest", "apt-get"):
            assert program == "mcpjax", line
            assert main([*arguments, *FLAGS.get(arguments[0], [])]) == 0, line


@pytest.mark.slow
@pytest.mark.parametrize("page", RUNNABLE, ids=lambda path: path.stem)
def test_every_command_and_snippet(page, budget, monkeypatch):
    """A block whose first line is a comment with a file's name is that file."""
    Path("examples").symlink_to(ROOT / "examples")
    monkeypatch.syspath_prepend(Path.cwd())
    blocks, names = blocks_of(whole := page.read_text()), {"__name__": "__main__"}
    assert blocks
    for language, text in blocks:
        # A snippet uses what `train` returns, and a later command names the folder.
        budget.text = None if language == "python" else whole
        if file := re.match(r"(?:#|<!--) (\S+\.\w+)(?: -->)?\n", text):
            Path(file[1]).write_text(text)
        elif language == "python":
            exec(text, names)
        elif language != "text":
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
@pytest.mark.parametrize(("present", "extra"), [("", ""), ("nvidia-smi", "[warp]")])
def test_the_first_cell_installs_for_the_runtime(present, extra, shell, monkeypatch):
    (first,) = {code_cells(path)[0].source for path in NOTEBOOKS}
    installs = []
    shell.register_magic_function(installs.append, magic_name="pip")
    shell.user_ns["input"] = lambda prompt: " ADDRESS "
    with monkeypatch.context() as patch:
        patch.setattr(
            "shutil.which", lambda name: installs if name == "mcpjax" else name == present
        )
        shell.run_cell(first).raise_error()
    assert installs == [f'install --quiet "mcpjax{extra} @ git+ADDRESS"']


@pytest.mark.slow
@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook(path, shell, budget):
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


@pytest.mark.slow
def test_the_reference_is_up_to_date():
    from docs import generate

    for name, page in generate.PAGES.items():
        assert page() == (ROOT / name).read_text(), "Run `python -m docs.generate`."


def test_the_workflow_runs_the_readmes_two_commands():
    commands = re.findall(r"^pip install .*", (ROOT / "README.md").read_text(), re.MULTILINE)
    workflow = (ROOT / ".github/workflows/platforms.yml").read_text()
    assert len(commands) == 2 and re.findall(r"run: (pip .*)", workflow) == commands


def test_every_recipe_and_public_name_is_in_the_manual():
    table = (ROOT / "docs/guides/configuration.md").read_text()
    assert [name for name in recipe_files() if f"`{name}`" not in table] == []
    listed = re.findall(r"^::: (.*)", (ROOT / "docs/reference/api.md").read_text(), re.MULTILINE)
    public = {f"{x.__name__}.{name}" for x in (mcpjax, legged, tracking) for name in x.__all__}
    assert public <= set(listed)
