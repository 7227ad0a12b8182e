"""Play a task with random actions, and name what is wrong with it."""

from argparse import Namespace
from typing import get_args

from mcpjax.api.training import check_task
from mcpjax.cli.arguments import chosen_task
from mcpjax.cli.flags import Parser, add_task_flags
from mcpjax.config.schema import EngineName


def add_arguments(parser: Parser) -> None:
    parser.usage = "%(prog)s TASK [--import FILE] [--engine E] [--task.SETTING VALUE ...]"
    parser.add_argument("task", metavar="TASK", help="A task from `mcpjax list`.")
    parser.add_argument(
        "--engine",
        metavar="|".join(get_args(EngineName)),
        default="auto",
        help="The physics; by default what training would use.",
    )
    add_task_flags(parser)


def run(arguments: Namespace) -> None:
    print(check_task(arguments.task, engine=arguments.engine, **chosen_task(arguments)))
