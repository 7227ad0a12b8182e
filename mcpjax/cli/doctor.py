"""Print versions and devices, and try each engine. For a bug report."""

from argparse import Namespace

from mcpjax.cli.flags import Parser
from mcpjax.physics.choice import ENGINES


def add_arguments(parser: Parser) -> None:
    parser.add_argument("--engine", choices=ENGINES, help="Try only this one.")


def run(arguments: Namespace) -> None:
    from mcpjax.runner.doctor import diagnosis

    for line in diagnosis([arguments.engine] if arguments.engine else ENGINES):
        print(line, flush=True)
