"""The shipped tasks are written as a user would write them, so a user can copy any of them."""

import ast
from pathlib import Path

import mcpjax
from mcpjax import legged, tracking


def used_names(tree):
    """Yield the full name of all that a file imports, or reads as an attribute of `mcpjax`."""
    for node in ast.walk(tree):
        match node:
            case ast.Import(names=names):
                yield from (alias.name for alias in names)
            case ast.ImportFrom(module=module, names=names, level=level):
                yield from (f"{'mcpjax..' if level else module}.{alias.name}" for alias in names)
            case ast.Attribute(value=ast.Name(id="mcpjax"), attr=name):
                yield f"mcpjax.{name}"


def test_the_shipped_tasks_use_only_public_names_and_each_other():
    files = sorted(Path(mcpjax.__file__).parent.glob("tasks/**/*.py"))
    public = {"mcpjax", *(f"mcpjax.{name}" for name in mcpjax.__all__)}
    public |= {f"mcpjax.legged.{name}" for name in legged.__all__}
    public |= {f"mcpjax.tracking.{name}" for name in tracking.__all__}
    hidden = {"_derived", *(name for name in dir(mcpjax.Task) if name[0] == "_" != name[1])}
    assert len(files) > 10
    for file in files:
        tree = ast.parse(file.read_text(encoding="utf-8"))
        ours = {name for name in used_names(tree) if name.partition(".")[0] == "mcpjax"}
        assert {x for x in ours - public if not x.startswith("mcpjax.tasks.")} == set(), file
        attributes = {node.attr for node in ast.walk(tree) if isinstance(node, ast.Attribute)}
        assert attributes & hidden == set(), file
