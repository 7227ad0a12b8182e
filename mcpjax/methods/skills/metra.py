"""Skills that go far, each its own way, by temporal distance (METRA: Park et al. 2023)."""

import functools
import math
import re

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from mcpjax.agents.dense import Weights, forward, initial_weights, perceptron
from mcpjax.config.sections import DiscoveryConfig
from mcpjax.extensions import Steps
from mcpjax.methods.skills.features import Features
from mcpjax.methods.skills.objective import SkillObjective, SkillTransitions

ENCODER, MULTIPLIER = "critic/encoder", "critic/log_multiplier"
INITIAL_MULTIPLIER = 30.0
MAX_SLACK = 1e-3

Shift = Float[Array, "rows encoding"]
"""phi(s') - phi(s)"""


def directions(layout: str, skills: int) -> Float[np.ndarray, "skills encoding"]:
    """Each skill's z: its one-hot less the mean, times K / (K - 1), or a unit vector in a plane."""
    if layout == "axes":
        return (np.eye(skills) - 1 / skills) * skills / (skills - 1)
    angles = 2 * np.pi * np.arange(skills) / skills
    return np.stack([np.cos(angles), np.sin(angles)], axis=1)


def slack(shift: Shift) -> Float[Array, " rows"]:
    """min(1e-3, 1 - mean(shift^2)): negative where a step is longer than one."""
    return jnp.minimum(MAX_SLACK, 1 - (shift**2).mean(axis=1))


def anisotropy(shift: Shift) -> Float[Array, ""]:
    """|M - mean(diag M) I|^2, with M the second moments of the shifts.

    The encoder favours the direction in which skills first differ, and then they differ in it
    more. Without this term, continuous skills can all end up on one line.
    """
    moments, size = shift.T @ shift / len(shift), shift.shape[1]
    return jnp.sum((moments - jnp.trace(moments) / size * jnp.eye(size)) ** 2)


def encode(weights: Weights, features: Float[Array, "rows features"]) -> Array:
    """phi of standardised features, from a stored policy's arrays alone."""
    kernels = (
        x for name, x in sorted(weights.items()) if re.fullmatch(f"{ENCODER}/.*/kernel", name)
    )
    *hidden, outputs = (kernel.shape[1] for kernel in kernels)
    return forward(
        perceptron(ENCODER, features.shape[1], hidden, outputs, "relu"), weights, features
    )


class Metra(SkillObjective):
    """r = (phi(s') - phi(s)) . z"""

    def __init__(self, config: DiscoveryConfig, features: Features, seed: int) -> None:
        super().__init__(config, features, seed)
        self._directions = directions(config.directions, config.skills)
        self._continuous = bool(config.dimensions)
        if self._continuous:
            self._directions = np.eye(config.dimensions)
        self._encoder = perceptron(
            ENCODER, features.size, config.hidden, self._directions.shape[1], "relu"
        )

    def init(self, key: PRNGKeyArray) -> Weights:
        return initial_weights(self._encoder, key) | {
            MULTIPLIER: jnp.float32(math.log(INITIAL_MULTIPLIER))
        }

    def measure(
        self, weights: Weights, steps: SkillTransitions
    ) -> tuple[Float[Array, " rows"], dict[str, Array]]:
        shift = self._shift(weights, steps)
        metrics = {"multiplier": jnp.exp(weights[MULTIPLIER]), "slack": slack(shift).mean()}
        return self._alignment(shift, steps), metrics

    def loss(self, weights: Weights, steps: Steps) -> Float[Array, ""]:
        """The encoder maximises r + lambda slack, and log lambda minimises log lambda slack."""
        transitions = self.transitions(weights, steps)
        shift, fixed = self._shift(weights, transitions), jax.lax.stop_gradient
        room, log_multiplier = slack(shift).mean(), weights[MULTIPLIER]
        encoder = self._alignment(shift, transitions).mean() + fixed(jnp.exp(log_multiplier)) * room
        loss = log_multiplier * fixed(room) - encoder
        return loss + anisotropy(shift) if self._continuous else loss

    def _alignment(self, shift: Shift, steps: SkillTransitions) -> Float[Array, " rows"]:
        return (shift * (steps.skill @ self._directions)).sum(axis=1)

    def _shift(self, weights: Weights, steps: SkillTransitions) -> Shift:
        encoder = functools.partial(forward, self._encoder, weights)
        return encoder(steps.after) - encoder(steps.before)
