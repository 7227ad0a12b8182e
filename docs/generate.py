"""`python -m docs.reference` writes the reference pages, and the keywords of `train`."""

import dataclasses
import inspect
import json
import re
import textwrap
from pathlib import Path
from typing import Annotated, Literal, get_args, get_origin

import mcpjax
from mcpjax import legged, tracking
from mcpjax.api.outputs import Report, Video
from mcpjax.api.playing import Episode
from mcpjax.api.stream import EnvStep
from mcpjax.config import values as limits
from mcpjax.config.catalogue import shipped_tasks, task_class
from mcpjax.config.declared import field_docs
from mcpjax.config.schema import Config
from mcpjax.config.settings import field_types
from mcpjax.extensions import Steps

HEAD = """\
# Settings

Every setting, as [a flag, a TOML key or an argument](configuration.md). A recipe replaces many of
these defaults, and a run's `config.toml` has the values that it used.
"""


def reference():
    sections = {k: v for k, v in field_types(Config).items() if dataclasses.is_dataclass(v)}
    parts = [HEAD, _table("The run", "", Config)]
    parts += [_table(f"`{k}`", f"{k}.", v) for k, v in sections.items() if k != "task"]
    return "\n".join([*parts, _tasks(), _limits()])


def _limits():
    def names(keys):
        return ", ".join(f"`{key}`" for key in keys)

    rows = "".join(
        f"| {most:,} | {names(keys.split())} |\n" for most, keys in limits.LIMITS.items()
    )
    lists = "; ".join(f"`{key}` {most}" for key, most in limits.ENTRIES.items())
    return (
        "## Limits\n\nA larger size is refused at once. Below these, a run that cannot fit "
        "the memory is refused before it compiles.\n\n"
        f"| at most | setting, or each of its entries |\n|---|---|\n{rows}\n"
        f"A list has at most {limits.LIST_ENTRIES:,} entries ({lists}), and a config file "
        f"{limits.FILE_BYTES:,} bytes.\n"
    )


def _table(title, prefix, section):
    rows = (f"| `{prefix}{name}` | {' | '.join(cells)} |\n" for name, cells in _rows(section))
    return f"## {title}\n\n| setting | default | meaning |\n|---|---|---|\n{''.join(rows)}"


def _our_tasks():
    return {name: task_class(name) for name in shipped_tasks()}


def _tasks():
    found = {}
    for task, section in _our_tasks().items():
        for name, (default, meaning) in _rows(section):
            if name != "name":
                found.setdefault((name, meaning), {}).setdefault(default, []).append(task)
    rows = ["## `task`\n\n| setting | default, by task | meaning |\n|---|---|---|\n"]
    for (name, meaning), defaults in found.items():
        each = "; ".join(f"{x} for {', '.join(tasks)}" for x, tasks in defaults.items())
        rows.append(f"| `task.{name}` | {each} | {meaning} |\n")
    return "".join(rows)


def _rows(section):
    docs, defaults = field_docs(section), section()
    for name, kind in field_types(section).items():
        if not dataclasses.is_dataclass(kind):
            choices = f" One of {', '.join(get_args(kind))}." if get_origin(kind) is Literal else ""
            meaning = (docs[name] + choices).replace("|", r"\|")
            yield name, (f"`{json.dumps(getattr(defaults, name))}`", meaning)


CHAPTERS = {
    "Training": "train Run",
    "Using a policy": "evaluate rollout render report export load Policy",
    "Tasks": "Task State Bounds Files check_task Env",
    "Your own methods": "Objective Network Teacher",
    "Errors": "UsageError TrainingError",
}
LEGGED = ("ServoRobot", "Joystick", "Quadruped", "Biped", "Terrain", "Reflection")
TRACKING = ("Tracking", "ClipTracking", "Clip")
PASSED = (Episode, Video, Report, EnvStep, Steps)


def api():
    chapters = {k: [getattr(mcpjax, x) for x in names.split()] for k, names in CHAPTERS.items()}
    assert sorted(x.__name__ for each in chapters.values() for x in each) == sorted(mcpjax.__all__)
    chapters["Legged robots, in `mcpjax.legged`"] = [getattr(legged, x) for x in LEGGED]
    chapters["Motion tracking, in `mcpjax.tracking`"] = [getattr(tracking, x) for x in TRACKING]
    assert (sorted(LEGGED), sorted(TRACKING)) == (legged.__all__, tracking.__all__)
    chapters["What is returned or passed, and not imported"] = PASSED
    parts = [
        "# The Python API\n",
        "[From Python](python.md) shows it in use. `mcpjax.__version__` is the release.\n",
    ]
    for title, things in chapters.items():
        parts += [
            f"## {title}\n",
            *(_class(x) if inspect.isclass(x) else _function(x) for x in things),
        ]
    return "\n".join(parts)


def _function(function):
    text = re.sub(r"^    (\S+):", r"- `\1`:", inspect.getdoc(function), flags=re.MULTILINE)
    return f"### {function.__name__}\n\n`{_call(function)}`\n\n{text}\n"


def _class(owner):
    """A member that a base class already has is described there."""
    inherited = {name for base in owner.__mro__[1:-1] for name in dir(base)}
    members = {k: x for k, x in field_docs(owner).items() if k[0] != "_" and k not in inherited}
    for name, value in ((k, x) for k, x in vars(owner).items() if k not in inherited):
        read = getattr(value, "fget", None) or getattr(value, "func", None)
        if inspect.isfunction(read or value) and (name[0] != "_" or name == "__call__"):
            members[name if read else _call(value)] = inspect.getdoc(value)
    lines = []
    for name, text in members.items():
        text = re.sub(r"^    (\S+):", r"- `\1`:", inspect.cleandoc(text), flags=re.MULTILINE)
        text = textwrap.indent(text.replace("\n\nArgs:", "").replace("\n\n", "\n"), "  ")
        lines.append(f"- `{name}`: {text.strip()}\n")
    return "\n".join(
        filter(None, [f"### {owner.__name__}\n\n{inspect.getdoc(owner)}\n", "".join(lines)])
    )


def _call(function):
    given = inspect.signature(function).parameters.values()
    bare = [x.replace(annotation=x.empty) for x in given if x.name != "self" and x.default != ...]
    return f"{function.__name__}{inspect.Signature(bare)}"


KEYWORDS = '''\
"""The settings as `train` takes them, for editors. `python -m docs.reference` writes this."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, Literal, TypedDict

from mcpjax.task.definition import Task

Number = float | str
Text = str | PathLike[str]
'''


def keywords():
    sections = {k: v for k, v in field_types(Config).items() if dataclasses.is_dataclass(v)}
    classes = {f"{k.title()}Keywords": _keys(v) for k, v in sections.items() if k != "task"}
    classes["TaskKeywords"] = {}
    for section in reversed(_our_tasks().values()):
        for name, (hint, doc) in _keys(section).items():
            differs = classes["TaskKeywords"].get(name, [hint])[0] != hint
            classes["TaskKeywords"][name] = "str" if differs else hint, doc
    classes["TaskKeywords"]["name"] = "str | type[Task]", "The task."
    nested = {k: (f"{k.title()}Keywords", v.__doc__.splitlines()[0]) for k, v in sections.items()}
    nested["task"] = "TaskKeywords | Mapping[str, Any] | str | type[Task]", "The task."
    classes["Keywords"] = _keys(Config) | nested
    return KEYWORDS + "".join(
        f"\n\nclass {name}(TypedDict, total=False):\n"
        + "".join(f'    {key}: {hint}\n    """{doc}"""\n' for key, (hint, doc) in keys.items())
        for name, keys in classes.items()
    )


def _keys(section):
    kinds = {k: x for k, x in field_types(section).items() if not dataclasses.is_dataclass(x)}
    return {name: (_hint(kind), field_docs(section)[name]) for name, kind in kinds.items()}


def _hint(kind):
    origin, args = get_origin(kind), get_args(kind)
    if origin is Literal:
        return f"Literal[{', '.join(map(json.dumps, args))}]"
    if origin is tuple:
        return f"Sequence[{_hint(args[0])}] | {_hint(args[0])}"
    return (
        _hint(args[0]) if origin is Annotated else {bool: "bool", str: "Text"}.get(kind, "Number")
    )


PAGES = {"docs/settings.md": reference, "docs/api.md": api, "mcpjax/api/keywords.py": keywords}

if __name__ == "__main__":
    for name, page in PAGES.items():
        (Path(__file__).parent.parent / name).write_text(page())
