"""`python -m docs.generate` writes the settings page, the result tables and keywords.py."""

import dataclasses
import functools
import json
from pathlib import Path
from typing import Annotated, Literal, get_args, get_origin

from docs import result_tables
from mcpjax.config import values as limits
from mcpjax.config.catalogue import shipped_tasks, task_class
from mcpjax.config.declared import field_docs
from mcpjax.config.schema import Config
from mcpjax.config.settings import field_types

HEAD = """\
# Settings

Each setting can be given as [a flag, a TOML key or a Python argument](../guides/configuration.md).
A recipe replaces many of these defaults, and a run's `config.toml` has the values that it used.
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
        "## Limits\n\nA value above its limit is refused at once. A run that would not fit in "
        "memory is refused before it compiles.\n\n"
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
            meaning = (" ".join(docs[name].split()) + choices).replace("|", r"\|")
            yield name, (f"`{json.dumps(getattr(defaults, name))}`", meaning)


KEYWORDS = '''\
"""The settings as `train` takes them, for editors. `python -m docs.generate` writes this."""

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


PAGES = {"docs/reference/settings.md": reference, "mcpjax/api/keywords.py": keywords}
PAGES |= {
    f"docs/results/{page.name}": functools.partial(result_tables.filled, page)
    for page in result_tables.DATA.parent.glob("*.md")
}

if __name__ == "__main__":
    for name, page in PAGES.items():
        (Path(__file__).parent.parent / name).write_text(page())
