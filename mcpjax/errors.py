"""Errors whose message is all that the user needs: the command line shows no traceback for them."""

import difflib
import os
import sys
from collections.abc import Iterable


class UsageError(ValueError):
    """A setting, path or input that cannot be used. The command line exits with status 2."""


class NotImported(UsageError):
    """A name that may be of a class of the user's, which this process has not defined."""


class NoSuchAttribute(UsageError, AttributeError):
    """For `hasattr` it is the one, and for the command line the other."""


class EngineFailure(UsageError):
    """An engine cannot start, with this model or on this machine, and `auto` takes the next."""

    @classmethod
    def caused_by(cls, engine: str, error: Exception) -> "EngineFailure":
        """From an error of XLA's, whose first line says the most."""
        first_line = str(error).strip().partition("\n")[0].rstrip(".")
        return cls(f"The {engine} engine cannot start on this machine: {first_line}.")


class TrainingError(RuntimeError):
    """Training could not go on; the last checkpoint stays. The command line exits with status 1."""


def warn(message: str) -> None:
    """Write a line to stderr. Work goes on if nobody reads that any more."""
    try:
        print(message, file=sys.stderr, flush=True)
    except OSError:
        abandon(sys.stderr.fileno())


def abandon(descriptor: int) -> None:
    """For a closed terminal or pipe, which would fail again when Python flushes it at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)


def unknown(what: str, name: str, known: Iterable[str]) -> UsageError:
    """The error for a name that does not exist, with the nearest one that does."""
    names, ending = list(known), name.rpartition(".")[2].removeprefix("--")
    same_ending = [other for other in names if other.lower() == name.lower()]
    same_ending += [other for other in names if other.endswith(f".{ending}")]
    nearest = same_ending or difflib.get_close_matches(name, names, n=1, cutoff=0.5)
    hint = (
        f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {', '.join(sorted(names))}."
    )
    return UsageError(f"Unknown {what} '{name}'. {hint}")
