"""Arguments that several commands share: the policy, its task, and where the output goes."""

import contextlib
import dataclasses
import os
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from mcpjax.cli.flags import Parser, given_settings
from mcpjax.config.limits import check_limits
from mcpjax.config.schema import Config
from mcpjax.config.settings import apply, settings_of
from mcpjax.config.values import read_value
from mcpjax.errors import UsageError
from mcpjax.storage.folder import RunFolder


def add_policy_arguments(parser: Parser) -> None:
    parser.add_argument("run", metavar="RUN", help="A run folder, or pretrained:NAME.")
    parser.add_argument(
        "--which", metavar="best|latest|STEP", default="best", help="The policy; best by default."
    )


def add_skill_argument(parser: Parser, otherwise: str) -> None:
    parser.add_argument("--skill", metavar="N", help=f"One skill of a skill policy; {otherwise}.")


def chosen_skill(arguments: Namespace) -> int | None:
    return None if arguments.skill is None else int(read_value("skill", arguments.skill, int))


def chosen_config(folder: RunFolder, arguments: Namespace) -> Config:
    """The run's config, with its task on the reference model and the `--task.*` flags put in."""
    config = folder.config()
    reference = dataclasses.replace(config, task=config.task.reference())
    given = given_settings(arguments)
    config = apply(reference, given)
    check_limits({key: x for key, x in settings_of(config).items() if key in given})
    config.task.check()
    return config


def default_output(run: str, folder: RunFolder, name: str) -> Path:
    """In the run's folder; for a pretrained policy, which is read-only, in the present one."""
    return Path(f"{folder.path.name}-{name}") if run.startswith("pretrained:") else Path(run, name)


@contextlib.contextmanager
def writing(path: Path, folder: bool = False) -> Iterator[None]:
    """Refuse a place that cannot be written before the work, and explain a failure after it."""
    nearest = next(p for p in (path, *path.absolute().parents) if os.path.lexists(p))
    if nearest.is_dir() != (folder or nearest != path):
        problem = "is a folder" if nearest.is_dir() else "is a file"
        raise UsageError(f"Cannot write to {path}: {nearest} {problem}.")
    if not os.access(nearest, os.W_OK):
        raise UsageError(f"Cannot write to {path}: Permission denied.")
    try:
        yield
    except OSError as error:
        raise UsageError(f"Cannot write to {path}: {error.strerror or error}.") from None
