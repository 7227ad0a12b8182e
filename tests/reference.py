"""`python -m tests.reference > docs/settings.md` writes the reference from the config classes."""

import dataclasses
import json
from typing import Literal, get_args, get_origin

from mcpjax.config.declared import field_docs
from mcpjax.config.schema import Config
from mcpjax.config.settings import field_types
from mcpjax.config.tasks import TASK_CONFIGS

HEAD = """\
# Settings

Every setting, as [a flag, a TOML key or an argument](configuration.md). A recipe replaces many of
these defaults, and a run's `config.toml` has the values that it used.
"""


def reference():
    sections = {k: v for k, v in field_types(Config).items() if dataclasses.is_dataclass(v)}
    parts = [HEAD, _table("The run", "", Config)]
    parts += [_table(f"`{k}`", f"{k}.", v) for k, v in sections.items() if k != "task"]
    return "\n".join([*parts, _tasks()])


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
            choices = f" One of {', '.join(get_args(kind))}." if get_origin(kind) is Literal else ""
            meaning = (docs[name] + choices).replace("|", r"\|")
            yield name, (f"`{json.dumps(getattr(defaults, name))}`", meaning)


if __name__ == "__main__":
    print(reference(), end="")
