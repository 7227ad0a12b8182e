"""A sweep: a run for each combination of some settings' values, all in one folder."""

import itertools
import math
import re
from collections.abc import Iterable, Mapping
from typing import Any

from mcpjax.api.arguments import Place
from mcpjax.config.settings import flatten, settings_of
from mcpjax.errors import UsageError
from mcpjax.hardware import has_accelerator
from mcpjax.runs.request import Request

MOST_RUNS = 1000
_LONGEST_NAME = 200
_NOT_SWEPT = {"seed": "Give --seeds instead", "name": "Each run is named after its values"}


def swept(recipe: Place, settings: Mapping[str, Any], sweep: object) -> dict[str, Request]:
    """Return the request for each combination of the sweep's values, by the name of its folder."""
    values, given, found = _read(sweep), flatten(settings), dict[str, Request]()
    for key in values.keys() & given.keys():
        raise UsageError(f"{key} is both swept and given one value. Leave one of them out.")
    for combination in itertools.product(*values.values()):
        chosen = dict(zip(values, combination, strict=True))
        own = Request.read(recipe, given | chosen)
        read = settings_of(own.new_config(has_accelerator))
        name = ",".join(f"{key}={_as_text(read[key])}" for key in chosen)
        if len(name.encode()) > _LONGEST_NAME:
            raise UsageError(f"{name} is too long for a folder's name. Sweep fewer settings.")
        if name.lower() in map(str.lower, found):
            raise UsageError(f"The sweep has {name} twice. Give each value once.")
        found[name] = own
    return found


def _read(sweep: object) -> dict[str, list[Any]]:
    if not (isinstance(sweep, Mapping) and (given := flatten(sweep))):
        raise UsageError(
            'sweep must map settings to lists of values, such as {"ppo.clip": [0.1, 0.2]}.'
        )
    values = {}
    for key, some in given.items():
        if key in _NOT_SWEPT:
            raise UsageError(f"{key} cannot be swept. {_NOT_SWEPT[key]}.")
        is_list = isinstance(some, Iterable) and not isinstance(some, str | bytes)
        values[key] = list(itertools.islice(some, MOST_RUNS + 1)) if is_list else []
        if not values[key]:
            raise UsageError(f"The sweep needs a list of values for {key}.")
    if math.prod(map(len, values.values())) > MOST_RUNS:
        raise UsageError(f"A sweep may have at most {MOST_RUNS:,} combinations. Give fewer values.")
    return values


def _as_text(value: object) -> str:
    text = "_".join(map(str, value)) if isinstance(value, tuple) else str(value)
    return re.sub(r"[^\w.+-]", "-", text.lower() if isinstance(value, bool) else text).rstrip(".")
