"""Recipes: named, tuned settings. Each is a TOML file, in the form that a user writes.

Besides settings, a file may name the `recipe` that it builds on. It may have a table for each of
the presets `cpu` and `accelerator`, and a `stage` such as `skills = "ant-skills"`, which names the
recipe to train first if that setting is not given. A recipe's first line is its summary.
"""

import dataclasses
import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import tomli_w

from mcpjax.config.files import read_settings
from mcpjax.config.schema import SINGLE_SOURCES
from mcpjax.config.settings import Settings
from mcpjax.errors import UsageError, unknown

PRESETS = ("cpu", "accelerator")
GROUPS = {
    "ant": "The Ant",
    "ant-arenas": "The Ant in Gather and in the maze",
    "locomotion": "The Go1, the G1 and Gymnasium's robots",
    "biped": "The biped of the MCP paper",
    "arm": "The arm",
    "point": "The Point robot",
    "toys": "Mountain Car and navigation",
    "general": "Any task, which you choose with --task.name",
}
"""The folders, and their titles."""


@dataclass(frozen=True)
class Recipe:
    common: Settings = dataclasses.field(default_factory=dict)
    presets: dict[str, Settings] = dataclasses.field(default_factory=dict)
    stage: tuple[str, str] | None = None
    """A setting that names a run, and the recipe that is trained first when it is not given."""
    base: str | None = None
    """The recipe that it builds on."""

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read a file, without the recipe that it builds on."""
        common = read_settings(path)

        def table(name: str) -> Settings:
            keys = [key for key in common if key.startswith(f"{name}.")]
            return {key.partition(".")[2]: common.pop(key) for key in keys}

        base, stages = common.pop("recipe", None), list(table("stage").items())
        for key, _ in stages:
            if stages[1:] or key not in (*SINGLE_SOURCES, "primitives"):
                raise UsageError(
                    f"In {path}, stage takes one setting that names a run, and the recipe that "
                    'trains that run, as in skills = "ant-skills".'
                )
        for name in [name for _, name in stages] + ([] if base is None else [base]):
            if str(name) not in recipe_files():
                raise unknown("recipe", str(name), recipe_files())
        presets = {preset: table(preset) for preset in PRESETS}
        for key in ("name", "seed", "preset"):
            if any(key in each for each in presets.values()):
                raise UsageError(
                    f"In {path}, {key} cannot depend on the preset. "
                    "Move it to the top of the file, above every table."
                )
        return cls(common, presets, next(iter(stages), None), base)

    @property
    def is_general(self) -> bool:
        """Whether it leaves the task to the user."""
        return "task.name" not in self.common

    def settings(self, preset: str) -> Settings:
        return self.common | self.presets.get(preset, {})


@functools.cache
def recipe_files() -> dict[str, Path]:
    """Return the file of each shipped recipe, by name, in the order of `GROUPS`."""
    folders = (Path(__file__).with_name(group) for group in GROUPS)
    return {
        path.stem: path
        for folder in folders
        for path in sorted(folder.glob("*.toml"), key=lambda x: x.stem)
    }


@functools.cache
def load_recipe(name: str) -> Recipe:
    """Return a shipped recipe, with the settings of those that it builds on."""
    if name not in recipe_files():
        raise unknown("recipe", name, recipe_files())
    own = Recipe.read(recipe_files()[name])
    if not own.base:
        return own
    base = load_recipe(own.base)
    presets = {
        preset: {k: x for k, x in base.presets[preset].items() if k not in own.common}
        | own.presets[preset]
        for preset in PRESETS
    }
    return Recipe(base.common | own.common, presets, own.stage or base.stage)


def recipe_summary(name: str) -> str:
    return recipe_files()[name].read_text(encoding="utf-8").partition("\n")[0].removeprefix("# ")


def recipe_text(name: str) -> str:
    """Return all of the recipe's settings, as a file that `mcpjax train` accepts.

    The file names the recipe. Otherwise it would be refused for the settings that the recipe keeps
    for other methods, such as the size of an MCP's heads.
    """
    recipe, nested = load_recipe(name), dict[str, Any](recipe=name)
    flat = recipe.common | {
        f"{preset}.{k}": x for preset, own in recipe.presets.items() for k, x in own.items()
    }
    for key, value in (flat | {f"stage.{k}": x for k, x in filter(None, [recipe.stage])}).items():
        *sections, last = key.split(".")
        functools.reduce(lambda table, x: table.setdefault(x, {}), sections, nested)[last] = value
    note = "A setting that you delete from this file keeps the value that the recipe gives it."
    return f"# {recipe_summary(name)}\n# {note}\n{tomli_w.dumps(nested)}"
