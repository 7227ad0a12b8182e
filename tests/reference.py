"""`python -m tests.reference` writes docs/settings.md and docs/api.md from the docstrings."""

import dataclasses
import inspect
import json
import re
from pathlib import Path
from typing import Literal, get_args, get_origin

import mcpjax
from mcpjax.config import limits
from mcpjax.config.declared import field_docs
from mcpjax.config.schema import Config
from mcpjax.config.settings import ALIASES, field_types
from mcpjax.config.tasks import TASK_CONFIGS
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


def _tasks():
    ours = {k: v for k, v in TASK_CONFIGS.items() if v.__module__ == "mcpjax.config.tasks"}
    found = {}
    for task, section in ours.items():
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
            also = "".join(
                f" Also `{k}`." for k, key in ALIASES.items() if key.endswith(f".{name}")
            )
            choices = f" One of {', '.join(get_args(kind))}." if get_origin(kind) is Literal else ""
            meaning = (docs[name] + choices + also).replace("|", r"\|")
            yield name, (f"`{json.dumps(getattr(defaults, name))}`", meaning)


def api():
    parts = ["# The Python API\n", "[Your own task](own-tasks.md) has `Task` and `State`.\n"]
    for name in ("train", "load", "check_task", "Run", "Policy", "Objective", "Network", "Teacher"):
        parts.append(_entry("##", name, owner := getattr(mcpjax, name)))
        for member, value in vars(owner).items() if inspect.isclass(owner) else ():
            value = getattr(value, "fget", None) or getattr(value, "func", value)
            if inspect.isfunction(value) and (member[0] != "_" or member == "__call__"):
                parts.append(_entry("###", f"{name}.{member}", value))
        if owner in (mcpjax.Objective, mcpjax.Network, mcpjax.Teacher):
            parts.append(f"Attributes: {', '.join(f'`{x}`' for x in owner.__annotations__)}.\n")
    parts.append(_entry("##", "The steps that an objective gets", Steps))
    parts.append(
        "".join(f"- `{k}`: {field_docs(Steps).get(k) or 'As `obs`.'}\n" for k in Steps._fields)
    )
    return "\n".join(
        [*parts, *(_entry("##", x, getattr(mcpjax, x)) for x in ("UsageError", "TrainingError"))]
    )


def _entry(level, title, thing):
    text = re.sub(r"^    (\S+):", r"- `\1`:", inspect.getdoc(thing), flags=re.MULTILINE)
    call = ""
    if inspect.isfunction(thing):
        signature = inspect.signature(thing)
        bare = [
            x.replace(annotation=x.empty) for x in signature.parameters.values() if x.name != "self"
        ]
        call = f"`{thing.__name__}{inspect.Signature(bare)}`\n\n" if bare else ""
    return f"{level} {title}\n\n{call}{text}\n"


PAGES = {"settings.md": reference, "api.md": api}

if __name__ == "__main__":
    for name, page in PAGES.items():
        (Path(__file__).parent.parent / "docs" / name).write_text(page())
