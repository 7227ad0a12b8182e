"""A Flax module as a pure function of a flat dictionary of named arrays."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Generic, TypeVar

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, PRNGKeyArray

from mcpjax.errors import UsageError

Weights = dict[str, Array]
Module = TypeVar("Module", bound=nnx.Module)
Value = TypeVar("Value")


class PureModule(Generic[Module]):
    """Each parameter goes by its `stored_as` name, which outlives a renamed attribute."""

    def __init__(self, build: Callable[[nnx.Rngs], Module]) -> None:
        self._build = build
        self._graph, state = nnx.split(nnx.eval_shape(lambda: build(nnx.Rngs(0))))
        self._structure = jax.tree.structure(state)
        params = jax.tree.leaves(state, is_leaf=lambda node: isinstance(node, nnx.Variable))
        self.shapes: dict[str, tuple[int, ...]] = {
            param.stored_as: leaf.shape
            for param, leaf in zip(params, jax.tree.leaves(state), strict=True)
        }

    def init(self, key: PRNGKeyArray) -> Weights:
        leaves = jax.tree.leaves(nnx.state(self._build(nnx.Rngs(key))))
        return dict(zip(self.shapes, leaves, strict=True))

    def bind(self, weights: Mapping[str, Array]) -> Module:
        """The module with these weights. Those of other networks are passed over."""
        leaves = [weights[name] for name in self.shapes]
        return nnx.merge(self._graph, jax.tree.unflatten(self._structure, leaves))


def under(prefix: str, named: Mapping[str, Value]) -> dict[str, Value]:
    """The arrays of a part, as the whole names them."""
    return {f"{prefix}/{name}": value for name, value in named.items()}


def within(prefix: str, named: Mapping[str, Value]) -> dict[str, Value]:
    """The inverse of `under`. The other parts' arrays are passed over."""
    start = f"{prefix}/"
    return {name.removeprefix(start): x for name, x in named.items() if name.startswith(start)}


@contextlib.contextmanager
def tracing(method: str) -> Iterator[None]:
    """Turn JAX's complaints about a user's method into errors that say what to write instead."""
    try:
        yield
    except (jax.errors.ConcretizationTypeError, jax.errors.TracerIntegerConversionError):
        raise UsageError(
            f"{method} uses an array as a Python value, as in `if`. JAX traces it: use jnp.where."
        ) from None
    except jax.errors.TracerArrayConversionError:
        raise UsageError(
            f"{method} passes a traced array to NumPy, as in np.sign(x). JAX traces the method, "
            "so use jax.numpy, as in jnp.sign(x)."
        ) from None


def float_arrays(weights: object, owner: object) -> Weights:
    """What the `init` of a user's class gave."""
    if not isinstance(weights, dict) or not all(
        isinstance(name, str) and hasattr(x, "shape") for name, x in weights.items()
    ):
        raise UsageError(f"{type(owner).__name__}.init must return a flat dict of named arrays.")
    return {name: jnp.asarray(x, jnp.float32) for name, x in weights.items()}
