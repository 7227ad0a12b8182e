"""From what the user asked for to the config of a new or a resumed run."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Self

from mcpjax.config.catalogue import ROBOTS, CustomConfig, same_robot, task_class
from mcpjax.config.files import read_settings
from mcpjax.config.limits import check_limits
from mcpjax.config.phases import trained_layers
from mcpjax.config.recipes import RECIPES, Recipe
from mcpjax.config.recipes.methods import method_settings
from mcpjax.config.schema import SINGLE_SOURCES, Config
from mcpjax.config.settings import (
    ALIASES,
    MAY_CHANGE_ON_RESUME,
    Settings,
    apply,
    field_types,
    flatten,
    settings_of,
)
from mcpjax.config.values import read_value
from mcpjax.errors import BatchMisfit, UsageError, unknown

RECIPE_ALIASES = {"shielded": "guarded"}
_FIXED_BY_WEIGHTS = (
    *("task.name", "policy.", "normalize.", "discovery.", "evolution.", "safety.method", "preset"),
    "safety.guards",
    *("learner", "objective", "skill_steps", "primitives", *SINGLE_SOURCES),
)
_SHARED_WITH_EARLIER_STAGE = (
    *("seed", "engine", "devices", "preset", "precision", "log.", "task.contact_forces"),
    *("policy.primitives", "policy.single_log_std", "normalize.frames"),
)


@dataclass(frozen=True)
class Request:
    """A recipe, if any, and the settings that the user gave over it in a file or as flags."""

    recipe: str | None
    explicit: Settings
    default_name: str
    anew: Literal["", "restart", "keep_weights"] = ""
    """Whether a run that is in the folder makes way for a new one, and is not resumed."""
    recorded: Settings = field(default_factory=dict)
    """The settings in the file, if it is a stored run's own config.toml.

    That file holds unused settings too, and a key that it lacks keeps its plain default.
    """

    @classmethod
    def read(cls, source: str | os.PathLike[str], overrides: Mapping[str, Any]) -> Self:
        """`source` is a recipe's name or a TOML file; `overrides` win over either."""
        source, given = os.fspath(source), flatten(overrides)
        if (recipe := RECIPE_ALIASES.get(source, source)) in RECIPES:
            return cls(recipe, given, _default_name(source, RECIPES[recipe], given))
        path = Path(os.path.expanduser(read_value("the recipe", source, str)))  # noqa: PTH111
        if os.path.isfile(path / "config.toml"):  # noqa: PTH113
            raise UsageError(
                f"{path} is a run folder. To resume it: "
                f"mcpjax train {path / 'config.toml'} --out {path}"
            )
        if not (path.suffix or os.path.isfile(path)):  # noqa: PTH113
            raise unknown("recipe", source, RECIPES)
        from_file = read_settings(path)
        if not from_file:
            raise UsageError(f'{path} holds no settings. It could begin: recipe = "ant-mcp"')
        named = from_file.pop("recipe", None)
        based_on = None if named is None else RECIPE_ALIASES.get(str(named), str(named))
        if based_on is not None and based_on not in RECIPES:
            raise unknown("recipe", based_on, RECIPES)
        explicit = _over(_beside(from_file, path.parent), given)
        is_record = path.name == "config.toml" and path.with_name("run.json").exists()
        return cls(based_on, explicit, path.stem, recorded=from_file if is_record else {})

    @property
    def name(self) -> str:
        return str(read_value("name", self.explicit.get("name", self.default_name), str))

    def new_config(self, has_accelerator: Callable[[], bool]) -> Config:
        """The config of a new run. The device is asked for only if the preset depends on it."""
        if self.recipe and RECIPES[self.recipe].is_general and "task.name" not in self.explicit:
            raise UsageError(
                f"The recipe {self.recipe} is for any task, so name one, as in "
                f"`mcpjax train {self.recipe} --task.name point-goal`. `mcpjax list` shows them."
            )
        preset = self.explicit.get("preset", "auto")
        preset = read_value("preset", preset, field_types(Config)["preset"])
        if preset == "auto":
            self._with_preset("cpu")  # A misspelt key should not wait for JAX to load.
            on_cpu = self.explicit.get("engine") == "native" or not has_accelerator()
            preset = "cpu" if on_cpu else "accelerator"
        config = self._with_preset(preset)
        try:
            self._with_stand_in(config).check()
        except BatchMisfit:
            if not (self.recipe and RECIPES[self.recipe].small_batch):
                raise
            explicit = RECIPES[self.recipe].small_batch | self.explicit
            config = replace(self, explicit=explicit)._with_preset(preset)
            self._with_stand_in(config).check()
        return config

    def smaller_batch(self, config: Config) -> Settings:
        """Return the sizes that `new_config` took in place of the preset's, if it took any."""
        if not self.recipe:
            return {}
        usual, now = settings_of(self._with_preset(config.preset)), settings_of(config)
        return {k: now[k] for k in RECIPES[self.recipe].small_batch if now[k] != usual[k]}

    def earlier_stage(self, config: Config) -> tuple[str, Self] | None:
        """If the recipe needs a run and is given none: its setting, and the run to train first."""
        needs = RECIPES[self.recipe].needs if self.recipe else None
        if not needs:
            return None
        key, recipe = needs
        if key == "instinct":
            if config.instinct or not config.has_instinct or "instinct" in trained_layers(config):
                return None
        elif key == "skills" and config.init and not config.skills:
            raise UsageError(
                f"{self.recipe} trains a selector, and --init gives it no skills to choose among. "
                f"Add --skills RUN, or give {config.init} as --skills and leave --init out."
            )
        elif config.primitives or config.skills or config.init:
            return None
        if key == "init" and config.discovers:
            raise UsageError(
                f"With discovery.objective, {self.recipe} would not train on the task's reward. "
                f"Give that flag to {recipe}, and give its run here as --init."
            )
        apply(config, {key: recipe}).check()
        prefixes = (*_SHARED_WITH_EARLIER_STAGE, *(["task."] if RECIPES[recipe].is_general else []))
        over_skills = key == "instinct" and config.safety.guards == "skill"
        prefixes += () if key == "instinct" and not over_skills else ("discovery.", "sac.")
        prefixes += ("skills",) if over_skills else ()
        shared = {k: v for k, v in self.explicit.items() if k.startswith(prefixes)}
        return key, type(self)(recipe, shared, recipe, self.anew)

    def tuned_by_hand(self, config: Config) -> list[str]:
        """The keys that were given, with a value that is neither the default nor the recipe's.

        A run's config.toml has every key and names no recipe, so there the run's name tells it.
        """
        names = [self.recipe] if self.recipe else [x for x in RECIPES if config.name.endswith(x)]
        recipes = [RECIPES[name].settings(config.preset) for name in names]
        usual = [settings_of(apply(Config(), each)) for each in ({}, *recipes)]
        given = (key for key, x in self.explicit.items() if x != self.recorded.get(key))
        now, keys = settings_of(config), (ALIASES.get(key, key) for key in given)
        return [k for k in keys if k in now and all(now[k] != each.get(k) for each in usual)]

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
            for key in changed
            if not key.startswith(MAY_CHANGE_ON_RESUME)
            and not (key == "steps" and config.steps > saved.steps)
        ]
        if self.recipe and self.recipe != (saved_recipe or saved.name):
            started = saved_recipe or saved.name
            refused.insert(0, f"  recipe: {started} in the folder, {self.recipe} asked for")
        if refused:
            free = "engine, devices, eval.every and log.*, or raise steps"
            rule = "Its weights fix these" if self.anew else f"A resumed run may change only {free}"
            raise UsageError(
                "\n".join([f"{folder} holds a run with other settings:", *refused, rule])
                + ". Give another --out, or --restart, to start a new one."
            )
        return config

    def _with_stand_in(self, config: Config) -> Config:
        """For the skills that an earlier stage is to train, without which it is no hierarchy."""
        key, recipe = (RECIPES[self.recipe].needs if self.recipe else None) or ("", "")
        missing = key == "skills" and not (config.skills or config.primitives)
        return apply(config, {key: recipe}) if missing else config

    def _with_preset(self, preset: str) -> Config:
        recipe = RECIPES[self.recipe].settings(preset) if self.recipe else {}
        tuned = apply(Config(name=self.default_name), recipe)
        name = read_value("task.name", self.explicit.get("task.name", tuned.task.name), str)
        if not same_robot(type(tuned.task), task_class(name)):
            tuned = replace(tuned, task=type(tuned.task)(name=tuned.task.name))
        config = apply(tuned, self.explicit | {"preset": preset})
        if not self.recorded:
            advised = method_settings(config, recipe).items()
            config = apply(config, {key: x for key, x in advised if key not in self.explicit})
        check_limits(settings_of(config))
        if config.has_instinct or not (config.instinct or "instinct" in config.trains):
            return config
        if "safety.method" in self.explicit:
            wanted = "--instinct" if config.instinct else "trains instinct"
            raise UsageError(
                f"safety.method is {config.safety.method}, and {wanted} needs instinct. "
                "Leave safety.method out."
            )
        return apply(config, {"safety.method": "instinct"})


def _default_name(asked: str, recipe: Recipe, given: Settings) -> str:
    """Name a run after its recipe, and after its task if the recipe's name does not tell that."""
    if not (task := given.get("task.name")):
        return asked
    task = read_value("task.name", task, str)
    if recipe.is_general or (task not in ROBOTS and issubclass(task_class(task), CustomConfig)):
        return f"{task}-{asked}".replace(":", "-")
    return asked


def _beside(settings: Settings, directory: Path) -> Settings:
    """A run that a file names is looked for beside the file first, as a run's own copies are."""

    def found(run: str) -> str:
        return str(directory / run) if run and os.path.isdir(directory / run) else run  # noqa: PTH112

    located = dict(settings)
    for key in settings.keys() & set(SINGLE_SOURCES):
        located[key] = found(read_value(key, settings[key], str))
    if "primitives" in settings:
        runs = read_value("primitives", settings["primitives"], tuple[str, ...])
        located["primitives"] = tuple(map(found, runs))
    return located


def _over(from_file: Settings, flags: Settings) -> Settings:
    """Flags win over a file, even where the two name different ways to choose a heading."""
    rivals = {"task.headings", "task.heading_range"}
    dropped = rivals if rivals & flags.keys() else set()
    return {key: value for key, value in from_file.items() if key not in dropped} | flags
