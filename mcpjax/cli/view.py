"""Play a policy in MuJoCo's viewer, until it is closed. The space bar pauses."""

from argparse import Namespace

from mcpjax.api.videos import view
from mcpjax.cli.arguments import (
    add_policy_arguments,
    add_scene_arguments,
    add_skill_argument,
    chosen_skill,
    chosen_task,
)
from mcpjax.cli.flags import Parser, add_task_flags


def add_arguments(parser: Parser) -> None:
    parser.usage = "%(prog)s RUN [--camera NAME] [--task.SETTING VALUE ...]"
    add_policy_arguments(parser)
    add_scene_arguments(parser)
    add_skill_argument(parser, "by default the episodes take them in turn")
    add_task_flags(parser)


def run(arguments: Namespace) -> None:
    skill, task = chosen_skill(arguments), chosen_task(arguments)
    view(arguments.run, arguments.which, arguments.seed, arguments.camera, skill, task)
