"""A flag for every config field, with the field's docstring as its help."""

import argparse
import dataclasses
import importlib
import importlib.util
import re
import sys
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Literal, NoReturn, get_args, get_origin

from mcpjax.config.catalogue import (
    TASKS,
    LibraryConfig,
    TaskConfig,
    load_plugins,
    shipped_tasks,
    task_class,
)
from mcpjax.config.declared import field_docs
from mcpjax.config.schema import Config
from mcpjax.config.settings import Settings, field_types
from mcpjax.errors import UsageError, unknown

_SETTING = "setting:"
_OFTEN = ("--steps", "--seed", "--task.name", "--engine", "--ppo.envs", "--ppo.learning-rate")


class Parser(argparse.ArgumentParser):
    """Raises UsageError, and leaves all reading of values to the config."""

    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)
        self.sections: dict[str, argparse._ArgumentGroup] = {}
        """The settings' flags, which the help shows only when it is asked for them."""
        # Before Python 3.14, -1e-3 and -90,90 would be taken for flags.
        self._negative_number_matcher = re.compile(r"-\.?\d")

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message[0].upper()}{message[1:]}. See `{self.prog} --help`.")

    def add_help_flag(self) -> None:
        about = "Show this help, or one section's settings." if self.sections else "Show this help."
        shape: dict[str, Any] = (
            {"nargs": "?", "metavar": "SECTION"} if self.sections else {"nargs": 0}
        )
        self.add_argument("-h", "--help", action=_Help, help=about, **shape)

    def help_on(self, topic: str | None) -> str:
        formatter = self._get_formatter()
        groups = {x.title: x for k, x in self.sections.items() if topic in (k, "all")}
        if topic == "all" or not groups:
            formatter.add_usage(self.usage, self._actions, [])
            formatter.add_text(self.description)
            own = (x for x in self._action_groups if x not in self.sections.values())
            groups = {x.title: x for x in own} | groups
        for title, group in groups.items():
            formatter.start_section(title)
            formatter.add_arguments(group._group_actions)
            formatter.end_section()
        if topic not in (*self.sections, "all"):
            formatter.add_text(self.epilog)
        return formatter.format_help()

    def read(self, arguments: list[str]) -> argparse.Namespace:
        """Parse, with `--a_b` for `--a-b`, and the nearest flag for one that does not exist."""
        arguments = [re.sub(r"^--[^=]+", lambda m: m[0].replace("_", "-"), a) for a in arguments]
        for flag in (a.partition("=")[0] for a in arguments if a.startswith("--") and a != "--"):
            if flag not in self._option_string_actions:
                raise self._unknown_flag(flag)
        return self.parse_args(arguments)

    def _unknown_flag(self, flag: str) -> UsageError:
        """The tasks may not be loaded, so a flag unlike all the others may be a task's."""
        known, name = self._option_string_actions, flag.removeprefix("--")
        endings = [other.rpartition(".")[2].removeprefix("--") for other in known]
        if "task" not in self.sections or "." in name or get_close_matches(name, endings, 1, 0.8):
            return unknown("flag", flag, known)
        return UsageError(
            f"Unknown flag '{flag}'. If it is a setting of the task, write '--task.{name}'. "
            f"See `{self.prog} --help`."
        )


class _Help(argparse.Action):
    def __call__(self, parser: Any, namespace: Any, topic: Any, flag: Any = None) -> None:
        print(parser.help_on(topic or None), end="")
        parser.exit()


def add_config_flags(parser: Parser) -> None:
    sections = {k: v for k, v in field_types(Config).items() if dataclasses.is_dataclass(v)}
    _add_section(parser, "run", [Config], prefix="")
    for name, section in sections.items():
        if name == "task":
            _add_section(parser, name, _task_classes(), "task.")
        else:
            _add_section(parser, name, [section], f"{name}.")
    often = parser.add_argument_group("common settings")
    often._group_actions += [parser._option_string_actions[flag] for flag in _OFTEN]
    parser.epilog = (
        "Every setting is a flag. `--help SECTION` lists the settings in one section. "
        f"The sections are {', '.join(parser.sections)}. `--help all` lists every setting."
    )


def add_task_flags(parser: Parser) -> None:
    _add_section(parser, "task", _task_classes(), "task.")
    parser.epilog = "This command also takes every --task.SETTING. `--help task` lists them."


def given_settings(arguments: argparse.Namespace) -> Settings:
    """The settings that were on the command line, still as text."""
    given = vars(arguments).items()
    settings = {k.removeprefix(_SETTING): v for k, v in given if k.startswith(_SETTING)}
    return {k: v[0] if isinstance(v, list) and len(v) == 1 else v for k, v in settings.items()}


def chosen_task(arguments: argparse.Namespace) -> dict[str, Any]:
    return {key.removeprefix("task."): x for key, x in given_settings(arguments).items()}


def _task_classes() -> list[type]:
    return [TaskConfig, *(declare() for declare in TASKS.values()), LibraryConfig]


def _add_section(parser: Parser, title: str, sections: list[Any], prefix: str) -> None:
    group, shapes = parser.add_argument_group(f"{title} settings"), dict[str, dict[str, Any]]()
    parser.sections[title] = group
    docs = {name: doc for section in sections[::-1] for name, doc in field_docs(section).items()}
    for name, kind in (pair for section in sections for pair in field_types(section).items()):
        if not dataclasses.is_dataclass(kind):
            shape = _shape(kind)
            if shapes.setdefault(name, shape).get("nargs") != shape.get("nargs"):
                # A user's task has a setting of this name and of another type.
                shapes[name] = {"nargs": "+", "metavar": "VALUE"}
    for name, shape in shapes.items():
        group.add_argument(
            f"--{prefix}{name}".replace("_", "-"),
            dest=f"{_SETTING}{prefix}{name}",
            default=argparse.SUPPRESS,
            help=docs[name].replace("%", "%%"),
            **shape,
        )


def _shape(kind: Any) -> dict[str, Any]:
    if kind is bool:
        return {"nargs": "?", "const": "true", "metavar": "true|false"}
    if get_origin(kind) is tuple:
        return {"nargs": "*", "metavar": _shape(get_args(kind)[0])["metavar"]}
    if get_origin(kind) is Literal:
        return {"metavar": "|".join(get_args(kind))}
    return {"metavar": {int: "N", float: "X", str: "TEXT"}[next(iter(get_args(kind)), kind)]}


def add_import_flag(parser: Parser) -> None:
    parser.add_argument(
        "--import",
        metavar="FILE.py|MODULE",
        action="append",
        default=[],
        dest="imports",
        help="Import a file or module that defines your own tasks, objectives, networks "
        "or teachers.",
    )


def import_tasks(command: str, argv: list[str]) -> None:
    """This comes before the other flags are read, since a task brings its own."""
    parser = Parser(prog=f"mcpjax {command}", add_help=False)
    add_import_flag(parser)
    load_plugins()
    for source in parser.parse_known_args(argv)[0].imports:
        if source.endswith(".py") or not all(map(str.isidentifier, source.split("."))):
            _import_file(Path(source).expanduser())
        else:
            _import_module(source)
    words = {word for argument in argv for word in argument.split("=", 1)}
    asks_for_help = {"-h", "--help"} & words and {"task", "all"} & words
    if asks_for_help or any(x.startswith("--task.") for x in words - {"--task.name"}):
        # The tasks load JAX, which the help and a mistake in another flag need not wait for.
        for name in shipped_tasks():
            task_class(name)


def _import_file(path: Path) -> None:
    name = f"_mcpjax_tasks_{path.stem}"
    spec = importlib.util.spec_from_file_location(name, path.resolve())
    if not (path.is_file() and spec and spec.loader):
        raise UsageError(f"--import {path} is not a Python file. Check the path.")
    # As for a script, it can import the files beside it.
    sys.path.append(str(path.resolve().parent))
    sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[name])


def _import_module(name: str) -> None:
    sys.path.append(str(Path.cwd()))
    try:
        importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        raise UsageError(
            f"--import {name} is not a module that Python can find. "
            "Give an installed module, or the path of a .py file."
        ) from None
