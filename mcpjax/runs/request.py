"""From what the user asked for to the config of a new or a resumed run."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Self, get_args

from mcpjax.config.catalogue import DEFAULT_TASK, own_name, shipped_tasks, task_class
from mcpjax.config.inputs import Files, InputPath
from mcpjax.config.recipes import Recipe, load_recipe, recipe_files
from mcpjax.config.schema import SINGLE_SOURCES, Config
from mcpjax.config.settings import (
    MAY_CHANGE_ON_RESUME,
    Settings,
    apply,
    check_general,
    field_types,
    flatten,
    setting_types,
    settings_of,
)
from mcpjax.config.values import check_limits, read_value
from mcpjax.errors import UsageError, unknown
from mcpjax.methods import METHODS, scheme_of
from mcpjax.runs import upgrade

_FIXED_BY_WEIGHTS = (
    *("task.name", "policy.", "normalize.", "discovery.", "evolution.", "safety.method", "preset"),
    "safety.guards",
    *("learner", "objective", "skill_steps", "commands", "primitives", *SINGLE_SOURCES),
)
_SHARED_WITH_EARLIER_STAGE = (
    *("seed", "engine", "devices", "preset", "precision", "log.", "task.contact_forces"),
    *("policy.primitives", "policy.single_log_std"),
)
_HISTORY = ("normalize.frames", "normalize.history_groups")
"""These go to every earlier stage but a teacher's, since a teacher acts on one observation."""


@dataclass(frozen=True)
class Request:
    """A recipe, if any, and the settings that the user gave over it in a file or as flags."""

    recipe: str | None
    explicit: Settings
    default_name: str
    anew: Literal["", "restart", "keep_weights"] = ""
    """Whether a run that is in the folder makes way for a new one, and is not resumed."""
    recorded: Settings = field(default_factory=dict)
    """The settings in the file, if it is a stored run's config.toml, which has unused ones too."""
    own: Recipe = field(default_factory=Recipe)
    """The presets and the stage in the user's file, without the keys that flags have replaced."""

    @classmethod
    def read(cls, source: str | os.PathLike[str], overrides: Mapping[str, Any]) -> Self:
        """`source` is a recipe's name or a TOML file; `overrides` win over either."""
        source, given = os.fspath(source), flatten(overrides)
        if source in recipe_files():
            return cls(source, given, _default_name(source, load_recipe(source), given))
        path = Path(os.path.expanduser(read_value("the recipe", source, str)))  # noqa: PTH111
        if os.path.isfile(path / "config.toml"):  # noqa: PTH113
            raise UsageError(
                f"{path} is a run folder. To resume it: "
                f"mcpjax train {path / 'config.toml'} --out {path}"
            )
        if not (path.suffix or os.path.isfile(path)):  # noqa: PTH113
            raise unknown("recipe", source, recipe_files())
        own = Recipe.read(path)
        if not (own.common or own.base or any(own.presets.values())):
            raise UsageError(f'{path} holds no settings. It could begin: recipe = "ant-mcp"')
        from_file = upgrade.config_file(own.common)
        is_record = path.name == "config.toml" and path.with_name("run.json").exists()
        # The unused settings in an upgraded copy came from recipes that may since have changed.
        is_record |= from_file != own.common
        common = load_recipe(own.base).common | from_file if own.base else from_file
        task = read_value("task.name", (common | given).get("task.name", DEFAULT_TASK), str)
        replaced = _replaced_by(given, task)

        def kept(settings: Settings) -> Settings:
            located = _beside(settings, path.parent, task)
            return {k: x for k, x in located.items() if k not in replaced}

        own = replace(own, presets={preset: kept(x) for preset, x in own.presets.items()})
        recorded = from_file if is_record else {}
        return cls(own.base, kept(from_file) | given, path.stem, recorded=recorded, own=own)

    @property
    def name(self) -> str:
        return str(read_value("name", self.explicit.get("name", self.default_name), str))

    @property
    def stage(self) -> tuple[str, str] | None:
        return self.own.stage or (load_recipe(self.recipe).stage if self.recipe else None)

    def with_preset(self, preset: str) -> Self:
        """Return the request with the settings that the user's file has for that preset."""
        return replace(self, explicit=self.explicit | self.own.presets.get(preset, {}))

    def preset(self, has_accelerator: Callable[[], bool]) -> str:
        """Return the preset of a new run. The device is asked for only if that depends on it."""
        for settings in (self.explicit, *self.own.presets.values()):
            check_general(settings)
        preset = read_value(
            "preset", self.explicit.get("preset", "auto"), field_types(Config)["preset"]
        )
        if preset != "auto":
            return str(preset)
        return (
            "cpu"
            if self.explicit.get("engine") == "native" or not has_accelerator()
            else "accelerator"
        )

    def new_config(self, has_accelerator: Callable[[], bool]) -> Config:
        """Return the config of a new run, without what follows from the runs it starts from."""
        if self.recipe and load_recipe(self.recipe).is_general and "task.name" not in self.explicit:
            raise UsageError(
                f"The recipe {self.recipe} is for any task, so name one, as in "
                f"`mcpjax train {self.recipe} --task.name point-goal`. `mcpjax list` shows them."
            )
        preset = self.preset(has_accelerator)
        explicit = self.with_preset(preset).explicit
        recipe = load_recipe(self.recipe).settings(preset) if self.recipe else {}
        name = read_value("task.name", (recipe | explicit).get("task.name", DEFAULT_TASK), str)
        if not task_class(recipe.get("task.name", name)).same_robot(task_class(name)):
            recipe = {
                key: x
                for key, x in recipe.items()
                if not key.startswith("task.") or key == "task.name"
            }
        tuned = apply(Config(name=self.default_name), {"task.name": name} | recipe)
        config = apply(tuned, explicit | {"preset": preset})
        check_limits(settings_of(config))
        # A recipe that has a method was tuned with it.
        chosen = explicit.keys() | (_advice(tuned).keys() & recipe.keys())
        config = apply(config, {key: x for key, x in _advice(config).items() if key not in chosen})
        # Skills or a teacher that an earlier stage is to train need a stand-in.
        key, stage = self.stage or ("", "")
        given = {"skills": config.skills or config.primitives, "teacher": config.teacher}
        scheme_of(config if given.get(key, True) else apply(config, {key: stage})).check()
        return config

    def earlier_stage(self, config: Config) -> tuple[str, Self] | None:
        """If the recipe lacks a run that it needs, return that setting and the run to train."""
        if not self.stage:
            return None
        key, recipe = self.stage
        owner = next(kind for kind in METHODS if kind.source == key)
        if (prefixes := owner.stage_keys(scheme_of(config), self.recipe or self.name)) is None:
            return None
        scheme_of(apply(config, {key: recipe})).check()
        prefixes += (
            *_SHARED_WITH_EARLIER_STAGE,
            *(_HISTORY if key != "teacher" else ()),
            *(["task."] if load_recipe(recipe).is_general else []),
        )
        shared = {k: v for k, v in self.explicit.items() if k.startswith(prefixes)}
        return key, type(self)(recipe, shared, recipe, self.anew)

    def tuned_by_hand(self, config: Config) -> list[str]:
        """Return the given keys whose value is neither the default nor the recipe's.

        A copy of a run's config.toml has every key and names no recipe, so any recipe counts.
        """
        now, kinds = settings_of(config), setting_types()
        is_copy = upgrade.is_whole_config(self.explicit)
        names = [self.recipe] if self.recipe else list(recipe_files()) if is_copy else []
        usual = [settings_of(Config()), *(load_recipe(x).settings(config.preset) for x in names)]

        def is_usual(key: str) -> bool:
            return now[key] in (read_value(key, x[key], kinds[key]) for x in usual if key in x)

        given = (key for key, x in self.explicit.items() if x != self.recorded.get(key))
        return [key for key in given if key in kinds and not is_usual(key)]

    def resumed_config(self, saved: Config, saved_recipe: str | None, folder: Path) -> Config:
        """`saved` with the changes that a resumed run, or its weights, allow, and no others."""
        explicit = {k: v for k, v in self.explicit.items() if (k, v) != ("preset", "auto")}
        config = apply(saved, explicit)
        before, after = settings_of(saved), settings_of(config)
        changed = [key for key, value in after.items() if value != before.get(key)]
        check_limits({key: after[key] for key in changed})
        if self.anew:
            changed = [key for key in changed if key.startswith(_FIXED_BY_WEIGHTS)]
        refused = [
            f"  {key}: {before.get(key)} in the folder, {after[key]} asked for"
            + ", whose contents differ" * isinstance(after[key], InputPath)
            for key in changed
            if not key.startswith(MAY_CHANGE_ON_RESUME)
            and not (key == "steps" and config.steps > saved.steps)
        ]
        if self.recipe and self.recipe != (saved_recipe or saved.name):
            started = saved_recipe or saved.name
            refused.insert(0, f"  recipe: {started} in the folder, {self.recipe} asked for")
        if refused:
            free = "engine, devices, eval.every and log.*, or raise steps"
            rule = (
                "These settings cannot change while the weights are kept"
                if self.anew
                else f"A resumed run may change only {free}"
            )
            raise UsageError(
                "\n".join([f"{folder} holds a run with other settings:", *refused, rule])
                + ". Give another --out, or --restart, to start a new one."
            )
        return config


def _advice(config: Config) -> Settings:
    return {k: x for method in scheme_of(config).methods for k, x in method.defaults().items()}


def _default_name(asked: str, recipe: Recipe, given: Settings) -> str:
    """Name a run after its recipe, and after its task if the recipe's name does not tell that."""
    if not (task := given.get("task.name")):
        return asked
    task = read_value("task.name", task, str)
    if recipe.is_general or (own_name(task) not in shipped_tasks() and ":" not in task):
        return f"{task}-{asked}".replace(":", "-")
    return asked


def _beside(settings: Settings, directory: Path, task: str) -> Settings:
    """A run or an input that a file names is looked for beside the file first, as copies are."""

    def found(run: str) -> str:
        return str(directory / run) if run and os.path.isdir(directory / run) else run  # noqa: PTH112

    located = dict(settings)
    for key in settings.keys() & set(SINGLE_SOURCES):
        located[key] = found(read_value(key, settings[key], str))
    if "primitives" in settings:
        runs = read_value("primitives", settings["primitives"], tuple[str, ...])
        located["primitives"] = tuple(map(found, runs))
    for key, value in settings.items():
        is_text = key.startswith("task.") and key != "task.name" and isinstance(value, str)
        if is_text and value and os.path.exists(directory / value):  # noqa: PTH110
            kind = field_types(task_class(task)).get(key.removeprefix("task."), str)
            if any(isinstance(x, Files) for x in get_args(kind)):
                located[key] = str(directory / value)
    return located


def _replaced_by(flags: Settings, task: str) -> set[str]:
    """Return the keys that flags replace in a file: their own, and any alternatives to those."""
    given = {key.removeprefix("task.") for key in flags if key.startswith("task.")} - {"name"}
    rivals = (
        names for names in (task_class(task).alternatives if given else ()) if given & set(names)
    )
    return {*flags, *(f"task.{key}" for names in rivals for key in names)}
