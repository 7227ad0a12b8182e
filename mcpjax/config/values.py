"""The types and limits of settings, and how text, TOML and Python values are read as them."""

import math
import numbers
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Any, Literal, get_args, get_origin

from mcpjax.config.inputs import Files, InputPath
from mcpjax.errors import UsageError, unknown


@dataclass(frozen=True)
class Bounds:
    """Limits the values of a task's setting, as in `legs: Annotated[int, Bounds(2, 8)] = 4`."""

    low: float
    """The smallest allowed value."""
    high: float = math.inf
    """The largest allowed value."""
    above: bool = False
    """Whether the value must be strictly greater than `low`."""

    def __contains__(self, value: float) -> bool:
        return (value > self.low if self.above else value >= self.low) and value <= self.high

    def __str__(self) -> str:
        lower = f"above {self.low}" if self.above else f"at least {self.low}"
        return lower if math.isinf(self.high) else f"{lower} and at most {self.high}"


Count = Annotated[int, Bounds(1)]
Natural = Annotated[int, Bounds(0)]
Seed = Annotated[int, Bounds(0, 2**32 - 1)]
Positive = Annotated[float, Bounds(0, above=True)]
NonNegative = Annotated[float, Bounds(0)]
Fraction = Annotated[float, Bounds(0, 1)]

_SUFFIXES = {"k": 10**3, "K": 10**3, "M": 10**6, "G": 10**9, "B": 10**9}
_TRUTH = {"true": True, "yes": True, "on": True, "1": True}
_TRUTH |= {"false": False, "no": False, "off": False, "0": False}


def read_value(key: str, value: object, kind: Any) -> Any:
    """Read `value` as the annotated type `kind`, or say why the setting `key` cannot hold it."""
    origin, args = get_origin(kind), get_args(kind)
    if isinstance(value, int) and value.bit_length() > 1024:
        raise UsageError(f"{key} is a number with too many digits.")
    if origin is Annotated and isinstance(args[1], Files):
        text = read_value(key, value, str)
        return text and InputPath.of(text, args[1])
    if origin is Annotated:
        number = read_value(key, value, args[0])
        if number not in args[1]:
            raise UsageError(f"{key} must be {args[1]}, not {value}.")
        return number
    if origin is Literal:
        if str(value) not in args:
            raise unknown(key, str(value), args)
        return str(value)
    if origin is tuple and args[0] is str:
        # A path may hold commas and brackets, so it is never split.
        texts = value if isinstance(value, list | tuple) else [value]
        return tuple(read_value(key, text, str) for text in texts)
    if origin is tuple:
        return tuple(read_value(key, item, args[0]) for item in _items(key, value))
    if kind is bool:
        if str(value).lower() not in _TRUTH:
            raise UsageError(f"{key} must be true or false, not {value!r}.")
        return _TRUTH[str(value).lower()]
    if kind is str:
        if not isinstance(value, str | os.PathLike):
            raise UsageError(f"{key} must be text, not {value!r}.")
        if "\0" in (text := os.fspath(value)):
            raise UsageError(f"{key} cannot contain a NUL character: {text!r}.")
        return text
    number = _number(key, value)
    if kind is int and number != number.to_integral_value():
        below, above = math.floor(number), math.ceil(number)
        raise UsageError(f"{key} must be a whole number, such as {below} or {above}, not {value}.")
    return kind(number)


def _items(key: str, value: object) -> list[object]:
    """The entries of a list written as `a b`, `a,b`, `[a, b]` or one bare value."""
    if isinstance(value, str):
        if re.search(r"\d,0\d\d(?![\d.])", value):
            raise UsageError(
                f"{key} is a list, so the comma in {value} would separate two entries. "
                "Write each number without thousands separators or leading zeros."
            )
        return [part.strip() for part in value.strip("[]()").split(",") if part.strip()]
    if isinstance(value, Iterable) and not isinstance(value, Mapping):
        return [item for entry in value for item in _items(key, entry)]
    return [value]


def _number(key: str, value: object) -> Decimal:
    # Decimal, so that 1.1M is exactly 1,100,000.
    if isinstance(value, str | numbers.Real) and not isinstance(value, bool):
        text = str(value).strip()
        scale = _SUFFIXES.get(text[-1:])
        try:
            number = Decimal(text[:-1]) * scale if scale else Decimal(text)
            if math.isfinite(number):
                return number
        except (ArithmeticError, ValueError):
            pass
    raise UsageError(f"{key} must be a number, such as 64, 3e-4 or 5M, not {value!r}.")


FILE_BYTES = 256_000
LIST_ENTRIES = 4096
"""Of any setting that is a list, unless `ENTRIES` has it."""

LIMITS = {
    10**13: "steps eval.every log.policy_every log.video_every log.gates_every imitation.steps",
    10**8: "task.episode_steps sac.buffer_size normalize.warmup_steps safety.turn_updates "
    "discovery.redraw_steps evolution.half_life imitation.horizon task.training_episode_steps",
    2**20: "ppo.envs ppo.rollout_steps ppo.minibatches sac.envs sac.rollout_steps "
    "sac.gradient_steps sac.replay_batch num_envs max_contacts",
    100_000: "eval.episodes --episodes --steps evolution.population skill_steps safety.hold_steps "
    "discovery.window task.solver_iterations task.line_search_iterations devices "
    "--processes --process",
    2**14: "policy.hidden policy.value_hidden policy.head_size discovery.hidden",
    10_000: "ppo.epochs task.substeps",
    4096: "discovery.skills policy.gru_size",
    1024: "policy.primitives discovery.dimensions normalize.frames --seeds",
}
"""The most that each size, or each entry of a list, may be. A stored run is not held to them."""
ENTRIES = {
    "policy.hidden": 64,
    "policy.value_hidden": 64,
    "discovery.hidden": 64,
    "task.hazard_columns": 100,
    "task.hazard_rows": 100,
}
_BY_KEY = {key: limit for limit, keys in LIMITS.items() for key in keys.split()}


def check_limits(settings: Mapping[str, Any]) -> None:
    """Of values that have been read."""
    for key, value in settings.items():
        entries = value if isinstance(value, tuple) else (value,)
        if len(entries) > (most := ENTRIES.get(key, LIST_ENTRIES)):
            raise UsageError(f"{key} may have at most {most:,} entries, not {len(entries):,}.")
        for entry in entries:
            _check(key, entry, _BY_KEY.get(key))


def read_size(key: str, value: object, kind: Any = Count, of: str = "") -> int:
    """An argument that is no setting. `of` is its limit's key, if that is another."""
    size = int(read_value(key, value, kind))
    _check(key, size, _BY_KEY.get(f"--{key}") or _BY_KEY[of or key])
    return size


def _check(key: str, value: object, limit: int | None) -> None:
    if limit and isinstance(value, int) and value > limit:
        shown = f"{value:,}" if value < 1e15 else f"{value:.3g}"
        raise UsageError(f"{key} must be at most {limit:,}, not {shown}.")
