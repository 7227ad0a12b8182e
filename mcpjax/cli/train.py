"""Train a policy, or resume training it."""

import os
import sys
from argparse import Namespace

from mcpjax.cli.flags import Parser, add_config_flags, given_settings
from mcpjax.config.limits import read_size
from mcpjax.config.values import Count, Natural
from mcpjax.errors import UsageError
from mcpjax.launch import launch, read_requests
from mcpjax.runner import distributed


def add_arguments(parser: Parser) -> None:
    parser.usage = "%(prog)s RECIPE|FILE.toml [--out DIR] [--seeds COUNT] [--SETTING VALUE ...]"
    parser.add_argument(
        "recipe", metavar="RECIPE|FILE.toml", help="A recipe from `mcpjax list`, or a config file."
    )
    parser.add_argument(
        "--out", metavar="DIR", help="The run folder; runs/NAME by default. A run there is resumed."
    )
    parser.add_argument(
        "--seeds", metavar="COUNT", help="Train so many in one program, from --seed, in DIR/seed-N."
    )
    parser.add_argument(
        "--restart", action="store_true", help="Start afresh. A run in DIR moves to DIR/earlier/N."
    )
    parser.add_argument(
        "--keep-weights",
        action="store_true",
        help="The same, but from that run's latest weights: for after an edit of the reward.",
    )
    several = parser.add_argument_group("several hosts")
    several.add_argument(
        "--coordinator", metavar="HOST:PORT|auto", help="Process 0's; auto asks the cluster."
    )
    several.add_argument("--processes", metavar="N", help="How many there are in all.")
    several.add_argument("--process", metavar="N", help="Which this one is, from 0.")
    add_config_flags(parser)


def run(arguments: Namespace) -> None:
    settings = given_settings(arguments)
    anew = arguments.restart, arguments.keep_weights
    requests = read_requests(arguments.recipe, arguments.out, arguments.seeds, settings, *anew)
    processes, process = (
        None if (text := getattr(arguments, name)) is None else read_size(name, text, kind)
        for name, kind in (("processes", Count), ("process", Natural))
    )
    if arguments.coordinator is not None:
        distributed.join(arguments.coordinator, processes, process)
    elif (processes, process) != (None, None):
        raise UsageError("--processes and --process need --coordinator HOST:PORT.")
    try:
        launch(requests)
    except distributed.LostProcessError as error:
        # On an ordinary exit, JAX would wait for the process that is gone.
        print(f"mcpjax: {error}", file=sys.stderr, flush=True)
        os._exit(1)
