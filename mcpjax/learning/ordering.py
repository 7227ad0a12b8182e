"""Keeping the all-reduces of an update in one order on every device.

On a CPU, XLA may start an all-reduce while an earlier loop is still making its own, if the first
does not depend on that loop. It cannot tell the two apart, so it crashes or adds the wrong arrays.
So each loop with an all-reduce must depend on every earlier one, and every later one on the loop.
"""

from typing import Any, TypeVar

import jax
import jax.numpy as jnp

Tree = TypeVar("Tree")
_NEVER = -1.2345678e-33


def after(earlier: Any, value: Tree, axis_name: str | None) -> Tree:
    """Return `value` unchanged, but only once all arrays in `earlier` have been computed.

    XLA removes `optimization_barrier` before it orders anything, so this is a real dependence.
    """
    if axis_name is None:
        return value
    firsts = [jnp.float32(jnp.ravel(x)[0]) for x in jax.tree.leaves(earlier) if jnp.size(x)]
    never = (jnp.stack(firsts) == _NEVER).any()
    return jax.tree.map(lambda x: jnp.where(never, jnp.zeros_like(x), x), value)
