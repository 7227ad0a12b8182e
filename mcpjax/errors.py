"""Errors whose message is all that the user needs: the command line shows no traceback for them."""

import difflib
import logging
import os
import re
import sys
from collections.abc import Iterable


class UsageError(ValueError):
    """Raised when a setting, a path or an input cannot be used.

    The command line prints the message and exits with status 2.
    """


class NotImported(UsageError):
    """A name is unknown, and may belong to a user's class that this process has not imported."""


class EditedTask(UsageError):
    """A stored policy is to play on a task that has been edited since the policy trained."""

    @property
    def changes(self) -> str:
        """The message without its last line, which gives the remedy."""
        return str(self).rpartition("\n")[0]


class NoSuchAttribute(UsageError, AttributeError):
    """An AttributeError for `hasattr`, and a UsageError for the command line."""


class EngineFailure(UsageError):
    """An engine cannot start, with this model or on this machine, and `auto` takes the next."""

    @classmethod
    def caused_by(cls, engine: str, error: Exception) -> "EngineFailure":
        """From an error of XLA's, whose first line says the most."""
        first_line = str(error).strip().partition("\n")[0].rstrip(".")
        return cls(f"The {engine} engine cannot start on this machine: {first_line}.")


class TrainingError(RuntimeError):
    """Raised when training cannot continue. The last checkpoint is kept.

    The command line prints the message and exits with status 1.
    """


def say(message: str) -> None:
    """Write a line to stderr. Work goes on if nobody reads that any more.

    A message may quote a file, so control characters are shown as escapes and not obeyed.
    """
    shown = re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda x: repr(x[0])[1:-1], message)
    try:
        print(shown, file=sys.stderr, flush=True)
    except OSError:
        abandon(sys.stderr.fileno())


class _ToStderr(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(self.format(record))


_logger = logging.getLogger("mcpjax")
_logger.addHandler(_ToStderr())
_logger.setLevel(logging.WARNING)
_logger.propagate = False


def warn(message: str) -> None:
    """Log a warning to the logger `mcpjax`, which a Python caller can filter or redirect."""
    _logger.warning(message, stacklevel=2)


def abandon(descriptor: int) -> None:
    """For a closed terminal or pipe, which would fail again when Python flushes it at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)


IMPORT_IT = "If it is your own, import it first, or give --import FILE."


def unknown(what: str, name: str, known: Iterable[str], advice: str = "") -> UsageError:
    """The error for a name that does not exist, with the nearest one that does."""
    names, ending = list(known), name.rpartition(".")[2].removeprefix("--")
    same_ending = [other for other in names if other.lower() == name.lower()]
    same_ending += [other for other in names if other.endswith(f".{ending}")]
    nearest = same_ending or difflib.get_close_matches(name, names, n=1, cutoff=0.5)
    choices = f"Choose from: {', '.join(sorted(names))}."
    hints = (f"Did you mean '{nearest[0]}'?", advice) if nearest else (advice, choices)
    return UsageError(" ".join(filter(None, (f"Unknown {what} '{name}'.", *hints))))
