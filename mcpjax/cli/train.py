"""Train a policy, or resume training it."""

from argparse import Namespace

from mcpjax.api import train
from mcpjax.cli.flags import Parser, add_config_flags, given_settings


def add_arguments(parser: Parser) -> None:
    parser.usage = "%(prog)s RECIPE|FILE.toml [--out DIR] [--SETTING VALUE ...]"
    parser.add_argument(
        "recipe", metavar="RECIPE|FILE.toml", help="A recipe from `mcpjax list`, or a config file."
    )
    parser.add_argument(
        "--out", metavar="DIR", help="The run folder; runs/NAME by default. A run there is resumed."
    )
    add_config_flags(parser)


def run(arguments: Namespace) -> None:
    train(arguments.recipe, arguments.out, **given_settings(arguments))
