"""Film a policy as a GIF or an MP4, or save an interactive HTML replay."""

from argparse import Namespace

from mcpjax.api.videos import render
from mcpjax.cli.arguments import (
    add_policy_arguments,
    add_scene_arguments,
    add_skill_argument,
    chosen_skill,
    chosen_task,
    default_output,
)
from mcpjax.cli.flags import Parser, add_task_flags
from mcpjax.rendering.defaults import STEPS


def add_arguments(parser: Parser) -> None:
    parser.usage = "%(prog)s RUN [--out FILE.gif|.mp4|.html] [--task.SETTING VALUE ...]"
    add_policy_arguments(parser)
    parser.add_argument(
        "--out", metavar="FILE", help="Its ending chooses the kind; RUN/video.gif by default."
    )
    parser.add_argument(
        "--steps", metavar="N", default=STEPS, help=f"The most steps; {STEPS} by default."
    )
    add_scene_arguments(parser)
    parser.add_argument("--size", metavar="N", nargs=2, help="Width and height, in pixels.")
    parser.add_argument(
        "--overlay",
        metavar="true|false",
        nargs="?",
        const=True,
        default=True,
        help="Write the time, the skill and the gate's weights over it; true by default.",
    )
    add_skill_argument(parser, "by default all are shown side by side")
    add_task_flags(parser)


def run(arguments: Namespace) -> None:
    out = arguments.out or default_output(arguments.run, "video.gif")
    names = ("which", "steps", "seed", "size", "camera", "overlay")
    options = {name: getattr(arguments, name) for name in names}
    skill, task = chosen_skill(arguments), chosen_task(arguments)
    print(render(arguments.run, out, skill=skill, task=task, **options))
