"""A reward for states that few others are near.

Mutual information is content once skills can be told apart, however close together they stay. This
adds the entropy of all their states, as state marginal matching does (Lee et al. 2019).
"""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

LANDMARKS = 128
NEAR = 0.01
"""In standard deviations. Being nearer than this costs no more."""


def novelty(states: Float[Array, "rows features"]) -> Float[Array, " rows"]:
    """log(distance to the nearest of some other rows): about -log p(state) / d + a constant."""
    # Rows are ordered by time and environment, so a stride could meet the same few environments.
    chosen = np.random.default_rng(0).permutation(len(states))[:LANDMARKS]
    landmarks, lengths = states[chosen], (states**2).sum(axis=1)
    squared = lengths[:, None] - 2 * states @ landmarks.T + lengths[chosen][None]
    is_itself = jnp.arange(len(states))[:, None] == chosen[None]
    nearest = jnp.where(is_itself, squared.max(), squared).min(axis=1)
    return 0.5 * jnp.log(jnp.maximum(nearest, NEAR**2))
