"""Short hashes of what a function computes. Comments, names and dead code do not change them."""

import enum
import hashlib
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend import core

_LABELS = ("name", "compiler_options_kvs", "donated_invars", "inline", "keep_unused")
"""Parameters of an operation that do not bear on its result."""


def digest(*parts: object) -> str:
    content = b"\0".join(x if isinstance(x, bytes) else repr(x).encode() for x in parts)
    return hashlib.sha256(content).hexdigest()[:12]


def of_results(function: Callable[..., Any], *arguments: Any) -> dict[str, str]:
    """For each entry of the dictionary that it returns. An argument is known by its path."""
    traced, results = jax.make_jaxpr(function, return_shape=True)(*arguments)
    return of_trace(traced, results, arguments)


def of_trace(traced: Any, results: dict[str, Any], arguments: Sequence[Any]) -> dict[str, str]:
    """As `of_results`, from the jaxpr of a function and the shapes of its results."""
    found = _of_program(traced.jaxpr, traced.consts, _paths(arguments))
    hashes = jax.tree.unflatten(jax.tree.structure(results), found)
    return {name: digest(_paths(x), jax.tree.leaves(x)) for name, x in hashes.items()}


def of_function(function: Callable[..., Any], *arguments: Any) -> str:
    return of_results(lambda *given: {"": function(*given)}, *arguments)[""]


def of_arrays(arrays: dict[str, Any]) -> str:
    return digest([(name, _of_array(arrays[name])) for name in sorted(arrays)])


def _paths(tree: Any) -> list[str]:
    leaves = jax.tree.leaves_with_path(tree)
    return [jax.tree_util.keystr(path, simple=True, separator=".") for path, _ in leaves]


def _of_program(program: Any, constants: Sequence[Any], inputs: Sequence[object]) -> list[str]:
    """Each value's hash is made of its operation's and of its operands' hashes."""
    known: dict[Any, Any] = dict(zip(program.invars, inputs, strict=True))
    known |= dict(zip(program.constvars, map(_of_array, constants), strict=False))

    def read(value: Any) -> Any:
        return _of_array(value.val) if isinstance(value, core.Literal) else known.get(value)

    for step in program.eqns:
        options = [(k, _plain(x)) for k, x in sorted(step.params.items()) if k not in _LABELS]
        made = digest(step.primitive.name, options, [read(x) for x in step.invars])
        known |= {value: digest(made, index) for index, value in enumerate(step.outvars)}
    return [read(value) for value in program.outvars]


def _of_array(array: Any) -> str:
    is_key = jax.dtypes.issubdtype(getattr(array, "dtype", np.float32), jax.dtypes.prng_key)
    values = np.asarray(jax.random.key_data(array) if is_key else array)
    if values.dtype.kind == "f":
        values = rounded(values)
    return digest(values.shape, values.tobytes())


def rounded(values: np.ndarray) -> np.ndarray:
    """Without the last bits, in which machines differ."""
    with np.errstate(over="ignore", invalid="ignore"):
        return np.round(values.astype(np.float64), 12).astype(np.float32) + np.float32(0)


def _plain(option: Any) -> object:
    """What is the same in every process. Other objects, such as rules for derivatives, are not."""
    if isinstance(option, core.Jaxpr | core.ClosedJaxpr):
        program, constants = getattr(option, "jaxpr", option), getattr(option, "consts", ())
        return _of_program(program, constants, range(len(program.invars)))
    if isinstance(option, tuple | list):
        return [_plain(x) for x in option]
    if isinstance(option, np.ndarray):
        return _of_array(option)
    simple = int | float | str | enum.Enum | np.dtype | np.generic
    return str(option) if isinstance(option, simple) else None
