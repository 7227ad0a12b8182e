"""`--import`, which every command takes: the files that define the user's tasks and methods."""

import importlib
import importlib.util
import re
import sys
from pathlib import Path

from mcpjax.cli.flags import Parser
from mcpjax.config.catalogue import load_plugins, load_robots
from mcpjax.config.settings import field_types
from mcpjax.config.tasks import TASK_CONFIGS
from mcpjax.errors import UsageError


def add_import_flag(parser: Parser) -> None:
    parser.add_argument(
        "--import",
        metavar="FILE.py|MODULE",
        action="append",
        default=[],
        dest="imports",
        help="Import this first, for the tasks, objectives and networks that it defines.",
    )


def import_tasks(command: str, argv: list[str]) -> None:
    """This comes before the other flags are read, since a task brings its own."""
    parser = Parser(prog=f"mcpjax {command}", add_help=False)
    add_import_flag(parser)
    load_plugins()
    for source in parser.parse_known_args(argv)[0].imports:
        if source.endswith(".py") or not all(map(str.isidentifier, source.split("."))):
            _import_file(Path(source).expanduser())
        else:
            _import_module(source)
    known = {f"--task.{name}" for kind in TASK_CONFIGS.values() for name in field_types(kind)}
    flags = {re.sub(r"(?<=\w)-", "_", x.partition("=")[0]) for x in argv if x.startswith("--task.")}
    if flags - known:
        load_robots()


def _import_file(path: Path) -> None:
    name = f"_mcpjax_tasks_{path.stem}"
    spec = importlib.util.spec_from_file_location(name, path.resolve())
    if not (path.is_file() and spec and spec.loader):
        raise UsageError(f"--import {path} is not a Python file.")
    # As for a script, it can import the files beside it.
    sys.path.append(str(path.resolve().parent))
    sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[name])


def _import_module(name: str) -> None:
    sys.path.append(str(Path.cwd()))
    try:
        importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        raise UsageError(f"--import {name} is not a module here, nor a path to FILE.py.") from None
