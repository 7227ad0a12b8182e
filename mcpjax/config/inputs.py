"""Task settings that name a file or a folder of data, such as a motion clip."""

import functools
import hashlib
from pathlib import Path

from mcpjax.errors import UsageError

MOST_BYTES = 256_000_000


class Files:
    """Marks a task's setting as a path to data, as in `maps: Annotated[str, Files(".npy")] = ""`.

    The path names one file, or a folder. For a folder, every file in it that has one of the
    suffixes is used. A run keeps a copy of the files, and compares them by their contents and not
    by their paths.

    Args:
        *suffixes: The file name extensions to look for in a folder, such as ".npy".
    """

    def __init__(self, *suffixes: str) -> None:
        self.suffixes = tuple(suffix.lower() for suffix in suffixes)

    def at(self, path: str) -> list[Path]:
        """Return the files that `path` refers to, sorted by name."""
        place = Path(path).expanduser()
        try:
            found = sorted(filter(self._counts, place.iterdir())) if place.is_dir() else [place]
            size = sum(file.stat().st_size for file in found)
        except OSError as error:
            raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
        if not found:
            raise UsageError(f"The folder {path} has no {' or '.join(self.suffixes)} file.")
        if size > MOST_BYTES:
            raise UsageError(
                f"{path} holds {size:,} bytes, but the limit is {MOST_BYTES:,}. Use less data."
            )
        return found

    def _counts(self, file: Path) -> bool:
        return file.suffix.lower() in self.suffixes and file.name[0] != "." and file.is_file()


class InputPath(str):
    """The value of such a setting. Two are equal if their files have the same contents."""

    kind: Files

    @classmethod
    def of(cls, path: object, kind: Files) -> "InputPath":
        made = cls(path)
        made.kind = kind
        return made

    @functools.cached_property
    def digest(self) -> str:
        """Files that cannot be read go by their path. The task says what is wrong with them."""
        try:
            each = b"".join(hashlib.sha256(x.read_bytes()).digest() for x in self.kind.at(self))
        except (OSError, UsageError):
            return str(self)
        return f"sha256:{hashlib.sha256(each).hexdigest()[:16]}"

    def __eq__(self, other: object) -> bool:
        return self.digest == other.digest if isinstance(other, InputPath) else str(self) == other

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(self.digest)


def inputs_of(task: object) -> dict[str, InputPath]:
    """Return the settings of a task's config that name files, by their keys."""
    return {f"task.{name}": x for name, x in vars(task).items() if isinstance(x, InputPath)}
