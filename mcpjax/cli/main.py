"""Choosing the command, and turning errors into one message and an exit status."""

import atexit
import gc
import os
import sys
from collections.abc import Sequence

import mcpjax
from mcpjax.cli.commands import COMMANDS
from mcpjax.cli.flags import Parser, add_import_flag, import_tasks
from mcpjax.errors import TrainingError, UsageError, abandon, say, unknown
from mcpjax.process import usual_jax
from mcpjax.runs import distributed
from mcpjax.signals import insistent_interrupts


def main(argv: Sequence[str] | None = None) -> int:
    """Without `argv`, this is the whole process."""
    if argv is None:
        # Importing and tracing make millions of objects that stay. Searching them for garbage,
        # along the way and again at exit, only slows a start.
        gc.set_threshold(200_000)
        atexit.register(gc.freeze)
    try:
        with insistent_interrupts():
            _dispatch(list(sys.argv[1:] if argv is None else argv))
        sys.stdout.flush()
    except (UsageError, TrainingError) as error:
        say(f"mcpjax: {error}")
        return 2 if isinstance(error, UsageError) else 1
    except BrokenPipeError:
        abandon(sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        if argv is None and not distributed.joined():
            # An ordinary exit would wait for the compiler's thread.
            os._exit(130)
        return 130
    return 0


def _dispatch(argv: list[str]) -> None:
    name = argv[0] if argv else "--help"
    if name in ("-h", "--help"):
        commands = "\n".join(f"  {k:<8}{run.__doc__}" for k, (_, run) in COMMANDS.items())
        print(f"usage: mcpjax COMMAND [--help]\n\n{commands}\n\nStart with: mcpjax train ant-mcp")
    elif name == "--version":
        print(f"mcpjax {mcpjax.__version__}")
    elif name in COMMANDS:
        add_arguments, run = COMMANDS[name]
        parser = Parser(prog=f"mcpjax {name}", description=run.__doc__, add_help=False)
        import_tasks(name, argv[1:])
        add_arguments(parser)
        add_import_flag(parser)
        parser.add_help_flag()
        arguments = parser.read(argv[1:])
        with usual_jax():
            run(arguments)
    else:
        raise unknown("command", name, COMMANDS)
