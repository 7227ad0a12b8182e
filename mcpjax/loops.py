"""Loops in the form that suits the device. The results are the same in either form.

A GPU pays a few microseconds for each kernel that it launches, however little that computes. It
also waits for the host at each branch, and at each turn of a loop whose length is not known.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

Step = Callable[[Any, Any], tuple[Any, Any]]
_MOST_UNROLLED = 32
_CACHED_ROWS = 1024
"""A network's activations for about so many rows stay in a core's cache."""


def avoids_branches() -> bool:
    """Return whether what is now traced should compute both sides of a branch, and then select."""
    return jax.default_backend() != "cpu"


def recurrence(step: Step, start: Any, inputs: Any, reverse: bool = False) -> tuple[Any, Any]:
    """Return `jax.lax.scan` of a step of a few operations. An accelerator gets it unrolled."""
    unroll = _MOST_UNROLLED if avoids_branches() else 1
    return jax.lax.scan(step, start, inputs, reverse=reverse, unroll=unroll)


def mean_in_parts(mean: Callable[[Any], Any], rows: Any) -> Any:
    """Return `mean(rows)`, which averages over the rows. A CPU takes many rows in equal parts."""
    count = len(jax.tree.leaves(rows)[0])
    parts = max((n for n in range(1, count // _CACHED_ROWS + 1) if count % n == 0), default=1)
    if avoids_branches() or parts <= 4:
        return mean(rows)
    each = jax.lax.map(mean, jax.tree.map(lambda x: x.reshape(parts, -1, *x.shape[1:]), rows))
    return jax.tree.map(lambda x: x.mean(axis=0), each)


def scan(step: Step, start: Any, inputs: Any = None, length: int | None = None) -> tuple[Any, Any]:
    """Return `jax.lax.scan` of a step with many small results.

    Storing a result takes a launch, so an accelerator stores those of one shape and type together.
    """
    if not avoids_branches():
        return jax.lax.scan(step, start, inputs, length)
    groups, structure = defaultdict[Any, list[int]](list), None

    def packing(carry: Any, given: Any) -> tuple[Any, list[Array]]:
        nonlocal structure
        carry, results = step(carry, given)
        leaves, structure = jax.tree.flatten(jax.tree.map(jnp.asarray, results))
        groups.clear()
        for index, x in enumerate(leaves):
            # A large result stays alone, so that it costs nothing if it is never used.
            groups[(x.shape, x.dtype) if x.ndim < 2 else index].append(index)
        return carry, [jnp.stack([leaves[i] for i in group]) for group in groups.values()]

    carry, packs = jax.lax.scan(packing, start, inputs, length)
    found = {
        index: pack[:, place]
        for pack, group in zip(packs, groups.values(), strict=True)
        for place, index in enumerate(group)
    }
    assert structure is not None
    return carry, jax.tree.unflatten(structure, [found[index] for index in sorted(found)])
