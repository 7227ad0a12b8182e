"""A hash of the user's source code, which tells of edits when JAX's traces cannot be compared."""

import contextlib
import inspect
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import jax
import numpy as np

from mcpjax.digests import digest, rounded

_LIBRARIES = ("mcpjax", "brax", "mujoco_playground", "builtins", "abc")
_INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


def of_sources(classes: Iterable[type]) -> str | None:
    """Hash the files that define the classes and their methods, and then what those methods use.

    Return None if a class has no file, as in a notebook.
    """
    own = [x for x in classes if x.__module__.partition(".")[0] not in _LIBRARIES]
    members = [x for kind in own for x in vars(kind).values()]
    methods = [x for x in members if isinstance(x, FunctionType) and _is_users(x)]
    modules = {x.__module__ for x in (*own, *methods)}
    with contextlib.suppress(OSError, TypeError, KeyError):
        files = digest(*sorted(inspect.getsource(sys.modules[name]) for name in modules))
        return files + digest(*sorted(set(_used(methods, set()))))
    return None


def _used(values: Iterable[Any], seen: set[int]) -> Iterator[str]:
    """Yield the numbers among `values`, and the user's files and numbers that they lead to."""
    for value in values:
        if isinstance(value, int | float | np.number | np.ndarray | jax.Array):
            with contextlib.suppress(TypeError, ValueError):
                yield digest(rounded(np.asarray(value)).tobytes())
        elif id(value) not in seen:
            seen.add(id(value))
            if isinstance(value, dict | list | tuple):
                yield from _used(value.values() if isinstance(value, dict) else value, seen)
            elif isinstance(value, FunctionType | ModuleType | type) and _is_users(value):
                yield inspect.getsource(inspect.getmodule(value) or value)
                if isinstance(value, FunctionType):
                    yield from _used(_read_by(value), seen)


def _read_by(function: FunctionType) -> Iterator[Any]:
    """Yield the function's globals and the variables that it closes over."""
    known = function.__globals__
    yield from (known[name] for name in _names(function.__code__) if name in known)
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):
            yield cell.cell_contents


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _is_users(value: object) -> bool:
    module = inspect.getmodule(value)
    path = getattr(module, "__file__", None)
    if not (module and path) or path.startswith(_INSTALLED):
        return False
    return module.__name__.partition(".")[0] not in _LIBRARIES
