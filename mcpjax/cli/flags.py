"""A flag for every config field, with the field's docstring as its help."""

import argparse
import dataclasses
import re
from typing import Any, Literal, NoReturn, get_args, get_origin

from mcpjax.config.catalogue import ExternalConfig
from mcpjax.config.declared import field_docs
from mcpjax.config.schema import Config
from mcpjax.config.settings import ALIASES, Settings, field_types
from mcpjax.config.tasks import TASK_CONFIGS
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
        about = "Show this, or that section's settings." if self.sections else "Show this."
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
                raise unknown("flag", flag, self._option_string_actions)
        return self.parse_args(arguments)


class _Help(argparse.Action):
    def __call__(self, parser: Any, namespace: Any, topic: Any, flag: Any = None) -> None:
        print(parser.help_on(topic or None), end="")
        parser.exit()


def add_config_flags(parser: Parser) -> None:
    sections = {k: v for k, v in field_types(Config).items() if dataclasses.is_dataclass(v)}
    _add_section(parser, "run", [Config], prefix="")
    for name, section in sections.items():
        if name == "task":
            _add_section(parser, name, [*TASK_CONFIGS.values(), ExternalConfig], "task.")
        else:
            _add_section(parser, name, [section], f"{name}.")
    often = parser.add_argument_group("settings that are often given")
    often._group_actions += [parser._option_string_actions[flag] for flag in _OFTEN]
    parser.epilog = (
        "Every setting is a flag. `--help SECTION` lists those of "
        f"{', '.join(parser.sections)}, or all."
    )


def add_task_flags(parser: Parser) -> None:
    _add_section(parser, "task", [*TASK_CONFIGS.values(), ExternalConfig], "task.")
    parser.epilog = "It also takes every --task.SETTING, which `--help task` lists."


def given_settings(arguments: argparse.Namespace) -> Settings:
    """The settings that were on the command line, still as text."""
    given = vars(arguments).items()
    settings = {k.removeprefix(_SETTING): v for k, v in given if k.startswith(_SETTING)}
    return {k: v[0] if isinstance(v, list) and len(v) == 1 else v for k, v in settings.items()}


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
        aliases = [k for k, key in ALIASES.items() if key == prefix + name]
        spellings = [prefix + name, *(k for k in aliases if k.removeprefix(prefix) not in shapes)]
        group.add_argument(
            *(f"--{key}".replace("_", "-") for key in spellings),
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
