"""Make a recipe's CUDA kernels, for a machine that lacks llvmlite."""

from argparse import Namespace

from mcpjax.cli.flags import Parser, add_config_flags, given_settings
from mcpjax.launch import read_requests


def add_arguments(parser: Parser) -> None:
    parser.usage = "%(prog)s RECIPE|FILE.toml [--SETTING VALUE ...]"
    parser.add_argument(
        "recipe", metavar="RECIPE|FILE.toml", help="What the other machine is to train."
    )
    add_config_flags(parser)


def run(arguments: Namespace) -> None:
    from mcpjax.tasks.kernels import make_ptx

    (request,) = read_requests(arguments.recipe, None, None, given_settings(arguments)).values()
    while True:
        config = request.new_config(has_accelerator=lambda: True)
        paths = make_ptx(config.task)
        if not (earlier := request.earlier_stage(config)):
            break
        _, request = earlier
    print(*paths, sep="\n")
