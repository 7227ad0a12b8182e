"""Settings in TOML files."""

import codecs
import dataclasses
import re
import tomllib
from pathlib import Path

import tomli_w

from mcpjax.config.schema import Config
from mcpjax.config.settings import Settings, flatten
from mcpjax.config.values import FILE_BYTES, LIST_ENTRIES
from mcpjax.errors import UsageError

_YAML_LINE = re.compile(r"^[ \t]*+[\w.-]++:(\s|$)", re.MULTILINE)
_BARE_VALUE = re.compile(r"=\s*([\d.]+[kKMGB]|[A-Za-z][\w-]*)\s*(#.*)?$")


def read_settings(path: Path) -> Settings:
    """The settings in a TOML file, whichever editor saved it."""
    if path.suffix.lower() in (".yaml", ".yml"):
        raise _not_toml(path)
    text, too_deep = (
        read_text(path),
        UsageError(f"{path} is nested too deeply to be a config file."),
    )
    # The parser's time and memory grow with the square of the dots in a key.
    if max(line.count(".") for line in text.split("\n")) > 2 * LIST_ENTRIES:
        raise too_deep
    try:
        return flatten(tomllib.loads(text))
    except tomllib.TOMLDecodeError as error:
        if _YAML_LINE.search(text):
            raise _not_toml(path) from None
        raise UsageError(f"{path} is not valid TOML: {error}.{_hint(text, error)}") from None
    except RecursionError:
        raise too_deep from None
    except UsageError:
        raise
    except ValueError:
        raise UsageError(f"{path} contains a number with too many digits.") from None


def to_toml(config: Config) -> str:
    """Every setting of `config`, as a file that `mcpjax train` accepts."""
    # A name that was taken from a path may hold bytes that are not UTF-8.
    return tomli_w.dumps(dataclasses.asdict(config)).encode(errors="replace").decode()


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(FILE_BYTES + 1)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    if len(data) > FILE_BYTES:
        raise UsageError(
            f"{path} is too large for a config file. The limit is {FILE_BYTES:,} bytes."
        )
    # Windows PowerShell's `>` writes UTF-16.
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _hint(text: str, error: tomllib.TOMLDecodeError) -> str:
    position = re.search(r"line (\d+)", str(error))
    lines = text.split("\n")
    line = lines[int(position[1]) - 1] if position else lines[-1]
    if "\0" in (line := line[:200]):
        return " The file may be UTF-16 or UTF-32. Save it as UTF-8."
    if bare := _BARE_VALUE.search(line):
        value = bare[1].lower() if bare[1].lower() in ("true", "false") else f'"{bare[1]}"'
        return f" Write {bare[1]} as {value}."
    if re.search("[\u2018\u2019\u201c\u201d\u00a0]", line):
        return " That line has curly quotes or a non-breaking space. Use plain quotes and spaces."
    return f" That line is: {line.strip()[:80]}" if line.strip() else ""


def _not_toml(path: Path) -> UsageError:
    return UsageError(
        f"{path} looks like YAML, but config files must be TOML. Write a setting as "
        "`steps = 1_000_000`, and put a header such as `[ppo]` above the keys of each section."
    )
