"""A config as flat `section.key` settings: the one form that flags, TOML and Python share."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any, TypeVar, get_type_hints

from mcpjax.config.catalogue import own_name, task_class
from mcpjax.config.conflicts import check_engine
from mcpjax.config.limits import check_limits
from mcpjax.config.schema import Config
from mcpjax.config.tasks import TaskConfig
from mcpjax.config.values import read_value
from mcpjax.errors import UsageError, unknown

Settings = dict[str, Any]
Section = TypeVar("Section")
ALIASES = {
    "discovery.discriminator": "discovery.critic",
    "safety.random_action_fraction": "safety.wanderers",
    "task.curriculum_start_fraction": "task.head_starts",
}
"""Other names that a setting takes, and the one that it is stored under."""
MAY_CHANGE_ON_RESUME = ("engine", "devices", "eval.every", "log.")


def flatten(nested: Mapping[str, Any]) -> Settings:
    """Turn `{"ppo": {"learning-rate": x}}` into `{"ppo.learning_rate": x}`."""
    flat: Settings = {}
    for key, value in _leaves(nested, prefix=""):
        if key in flat:
            raise UsageError(f"{key} is given twice.")
        flat[key] = value
    return flat


def settings_of(config: Config) -> Settings:
    """Every setting of `config`."""
    return flatten(dataclasses.asdict(config))


def apply(config: Config, settings: Settings) -> Config:
    """`config` with `settings` read and put in. Another task keeps what it shares."""
    name = read_value("task.name", settings.get("task.name", config.task.name), str)
    if name != config.task.name:
        config = dataclasses.replace(config, task=_as_task(config.task, task_class(name)))
    known, settings = settings_of(config), settings | {"task.name": own_name(name)}
    settings = {k if k in known else ALIASES.get(k, k): x for k, x in settings.items()}
    for key in settings:
        if key not in known:
            raise unknown("setting", key, [*known, *(["recipe"] if key != "recipe" else [])])
    return replace(config, settings, prefix="")


def task_config(name: str, engine: str, settings: Mapping[str, Any]) -> Config:
    """The config that holds only a task, with its own `settings`, and an engine."""
    config = apply(Config(), flatten({"engine": engine, "task": {**settings, "name": name}}))
    check_limits(settings_of(config))
    config.task.check()
    check_engine(config)
    return config


def replace(section: Section, settings: Settings, prefix: str) -> Section:
    """`section`, a config dataclass, with those of `settings` that start with `prefix` put in."""
    changes: dict[str, Any] = {}
    kinds = field_types(type(section))
    for field in dataclasses.fields(section):  # type: ignore[arg-type]
        key, current = prefix + field.name, getattr(section, field.name)
        if dataclasses.is_dataclass(current):
            changes[field.name] = replace(current, settings, f"{key}.")
        elif key in settings:
            value = read_value(key, settings[key], kinds[field.name])
            changes[field.name] = value
            rival = field.metadata.get("replaces")
            if value and rival and prefix + rival not in settings:
                changes[rival] = ()
    return dataclasses.replace(section, **changes)  # type: ignore[type-var]


def field_types(section: type) -> dict[str, Any]:
    """The annotated type of each field of a config class."""
    hints = get_type_hints(section, include_extras=True)
    return {field.name: hints[field.name] for field in dataclasses.fields(section)}


def _as_task(old: TaskConfig, kind: type[TaskConfig]) -> TaskConfig:
    """The defaults of `kind`, but for the settings that were changed in `old` and that it has."""
    defaults = dataclasses.asdict(type(old)())
    changed = {k: v for k, v in dataclasses.asdict(old).items() if v != defaults[k] and k != "name"}
    return kind(**{name: value for name, value in changed.items() if name in field_types(kind)})


def _leaves(nested: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for name, value in nested.items():
        key = prefix + str(name).replace("-", "_")
        if isinstance(value, Mapping):
            yield from _leaves(value, f"{key}.")
        else:
            yield key, value
