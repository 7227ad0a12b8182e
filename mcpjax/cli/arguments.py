"""Arguments that several commands share: the policy, its task, and where the output goes."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from mcpjax.cli.flags import Parser, given_settings
from mcpjax.config.values import read_value
from mcpjax.rendering.defaults import CAMERAS


def add_policy_arguments(parser: Parser) -> None:
    parser.add_argument("run", metavar="RUN", help="A run folder, or pretrained:NAME.")
    add_which_argument(parser)


def add_which_argument(parser: Parser) -> None:
    parser.add_argument(
        "--which", metavar="best|latest|STEP", default="best", help="The policy; best by default."
    )


def add_scene_arguments(parser: Parser) -> None:
    parser.add_argument("--seed", metavar="N", default=0, help="Seeds the start and the goal.")
    parser.add_argument(
        "--camera", metavar="NAME", help=f"One of the model's, or {', '.join(CAMERAS)}."
    )


def add_skill_argument(parser: Parser, otherwise: str) -> None:
    parser.add_argument("--skill", metavar="N", help=f"One skill of a skill policy; {otherwise}.")


def chosen_skill(arguments: Namespace) -> int | None:
    return None if arguments.skill is None else int(read_value("skill", arguments.skill, int))


def chosen_task(arguments: Namespace) -> dict[str, Any]:
    return {key.removeprefix("task."): x for key, x in given_settings(arguments).items()}


def default_output(run: str, name: str) -> Path:
    """In the run's folder; for a pretrained policy, which is read-only, in the present one."""
    shipped = run.removeprefix("pretrained:")
    return Path(run, name) if shipped == run else Path(f"{shipped}-{name}")
