"""Show the recipes, the tasks and the pretrained policies."""

from argparse import Namespace

from mcpjax.cli.flags import Parser
from mcpjax.config.catalogue import ROBOTS
from mcpjax.config.files import read_settings
from mcpjax.config.recipes import RECIPES
from mcpjax.config.tasks import TASK_CONFIGS
from mcpjax.storage.folder import RunFolder, pretrained_names

_BORROWED = {
    "brax:NAME": "An environment of brax, such as brax:inverted_pendulum.",
    "playground:NAME": "One of MuJoCo Playground, such as playground:CartpoleBalance.",
}


def add_arguments(parser: Parser) -> None:
    """It has none."""


def run(arguments: Namespace) -> None:
    sections = {
        "Recipes (mcpjax train NAME)": {name: recipe.summary for name, recipe in RECIPES.items()},
        "Tasks (--task.name NAME)": {
            name: str(task.__doc__).splitlines()[0] for name, task in TASK_CONFIGS.items()
        }
        | {name: summary for name, (_, summary) in ROBOTS.items() if name not in TASK_CONFIGS}
        | _BORROWED,
        "Pretrained policies (mcpjax eval NAME)": {
            name: _origin(RunFolder.open(name)) for name in pretrained_names()
        },
    }
    width = max(len(name) for entries in sections.values() for name in entries) + 2
    blocks = [
        "\n".join([title, *(f"  {name:<{width}}{text}" for name, text in entries.items())])
        for title, entries in sections.items()
    ]
    print("\n\n".join(blocks))


def _origin(folder: RunFolder) -> str:
    # A whole config would import the Go1's task, and so JAX.
    steps = read_settings(folder.config_file)["steps"]
    return f"From the recipe {folder.manifest()['recipe']}, after {steps:,} steps."
