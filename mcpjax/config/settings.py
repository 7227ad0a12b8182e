"""A config as flat `section.key` settings: the one form that flags, TOML and Python share."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any, TypeVar, get_type_hints

from mcpjax.config.catalogue import DEFAULT_TASK, TaskConfig, own_name, task_class
from mcpjax.config.schema import Config
from mcpjax.config.values import check_limits, read_value
from mcpjax.errors import UsageError, unknown

Settings = dict[str, Any]
Section = TypeVar("Section")
MAY_CHANGE_ON_RESUME = ("engine", "devices", "eval.every", "log.")


def flatten(nested: Mapping[str, Any]) -> Settings:
    """Turn `{"ppo": {"learning-rate": x}}` into `{"ppo.learning_rate": x}`."""
    flat: Settings = {}
    for key, value in _leaves(nested, prefix=""):
        if key in flat:
            raise UsageError(f"The setting {key} is given twice. Remove one of the two.")
        flat[key] = value
    return flat


def settings_of(config: Config) -> Settings:
    """Every setting of `config`."""
    return flatten(dataclasses.asdict(config))


def apply(config: Config, settings: Settings) -> Config:
    """Return `config` with `settings` read and put in. Another task keeps what it shares."""
    # These come first, so that a mistake in them does not wait for a task to load JAX.
    general = {key: x for key, x in settings.items() if not key.startswith("task.")}
    name = read_value("task.name", settings.get("task.name", config.task.name or DEFAULT_TASK), str)
    for key in sorted(general.keys() - (known := settings_of(config)).keys()):
        of_task = () if "." in key else (f"task.{x}" for x in field_types(task_class(name)))
        raise unknown("setting", key, [x for x in (*known, *of_task, "recipe") if x != key])
    config = replace(config, general, prefix="")
    task = config.task if name == config.task.name else _as_task(config.task, task_class(name))
    own = {key: x for key, x in settings.items() if key not in general}
    for key in own:
        if key.removeprefix("task.") not in vars(task):
            raise unknown("setting", key, [f"task.{name}" for name in vars(task)])
    task = replace(task, own | {"task.name": own_name(name)}, prefix="task.")
    for names in task.alternatives:
        if any(f"task.{x}" in own and getattr(task, x) for x in names):
            cleared: Settings = {
                x: type(getattr(task, x))() for x in names if f"task.{x}" not in own
            }
            task = dataclasses.replace(task, **cleared)
    return dataclasses.replace(config, task=task)


def check_general(settings: Settings) -> None:
    """Refuse a value that is malformed or past its limit, without loading any task."""
    general = {key: x for key, x in settings.items() if not key.startswith("task.")}
    known = settings_of(Config())
    for key in sorted(key for key in general.keys() - known.keys() if "." in key):
        raise unknown("setting", key, known)
    config = replace(Config(), general, prefix="")
    check_limits(settings_of(config))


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
            changes[field.name] = read_value(key, settings[key], kinds[field.name])
    return dataclasses.replace(section, **changes)  # type: ignore[type-var]


def field_types(section: Any) -> dict[str, Any]:
    """The annotated type of each field of a config class."""
    hints = get_type_hints(section, include_extras=True)
    return {field.name: hints[field.name] for field in dataclasses.fields(section)}


def setting_types() -> dict[str, Any]:
    """Return the annotated type of each setting that is not a task's, by its key."""
    sections = field_types(Config).items()
    nested = {k: field_types(x) if dataclasses.is_dataclass(x) else x for k, x in sections}
    return flatten({name: kinds for name, kinds in nested.items() if name != "task"})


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


def check_engine(config: Config) -> None:
    if config.engine not in ("auto", config.physics):
        raise UsageError(
            f"The task {config.task.name} runs only on the {config.physics} engine, and "
            f"cannot use {config.engine}. Leave out the setting engine."
        )
