"""Skills that a discriminator can tell apart by their states (DIAYN: Eysenbach et al. 2018).

The reward is a lower bound on the mutual information of state and skill (Poole et al. 2019).
F[i, k] scores state i for skill k, and z is its true skill. Skills are drawn uniformly, so the
expectation over them is exact: M_i = mean_k exp(F[i, k]). The mean of the terms is the bound.
"""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from mcpjax.agents.dense import Dense, Weights, forward, initial_weights, perceptron
from mcpjax.config.sections import DiscoveryConfig
from mcpjax.extensions import Steps
from mcpjax.methods.skills.features import Features
from mcpjax.methods.skills.objective import SkillObjective, SkillTransitions, standardize

Scores = Float[Array, "rows skills"]
PerRow = Float[Array, " rows"]
MAX_LOG_RATIO = 20.0
"""Beyond it, exp(log M - log b) goes on as its tangent, so that a wild score stays finite."""


def barber_agakov(scores: Scores, skill: Scores) -> PerRow:
    """log softmax(F[i])[z] + log K"""
    return (scores * skill).sum(axis=1) - _log_mean_exp(scores)


def interpolated(scores: Scores, skill: Scores, log_baseline: PerRow, alpha: float) -> PerRow:
    """1 + F[i, z] - log b - M_i / b, with b = alpha M_i + (1 - alpha) q_i"""
    log_mean = _log_mean_exp(scores)
    if alpha in (0, 1):
        log_b = log_mean if alpha else log_baseline
    else:
        log_b = jnp.logaddexp(math.log(alpha) + log_mean, math.log1p(-alpha) + log_baseline)
    log_ratio = log_mean - log_b
    capped = jnp.minimum(log_ratio, MAX_LOG_RATIO)
    return 1 + (scores * skill).sum(axis=1) - log_b - jnp.exp(capped) * (1 + log_ratio - capped)


def bound(name: str, scores: Scores, skill: Scores, log_baseline: PerRow, alpha: float) -> PerRow:
    """`nce` is alpha = 1, `tuba` is alpha = 0, and `nwj` is that with q = e."""
    if name == "ba":
        return barber_agakov(scores, skill)
    if name == "nwj":
        log_baseline = jnp.ones_like(log_baseline)
    alpha = {"interpolated": alpha, "nce": 1, "tuba": 0, "nwj": 0}[name]
    return interpolated(scores, skill, log_baseline, alpha)


def _log_mean_exp(scores: Scores) -> PerRow:
    return jax.nn.logsumexp(scores, axis=1) - math.log(scores.shape[1])


ACTIVATION = "relu"


def spectral_norm(kernel: Float[Array, "inputs outputs"]) -> Float[Array, ""]:
    """The largest singular value, by power iteration."""
    fixed = jax.lax.stop_gradient(kernel)

    def refine(_: Array, vector: Array) -> Array:
        vector = fixed.T @ (fixed @ vector)
        return vector / jnp.linalg.norm(vector)

    return jnp.linalg.norm(kernel @ jax.lax.fori_loop(0, 16, refine, jnp.abs(fixed).sum(axis=0)))


class MutualInformation(SkillObjective):
    """A step's reward is its own term of the bound, at the state that it leads to."""

    def __init__(self, config: DiscoveryConfig, features: Features, seed: int) -> None:
        super().__init__(config, features, seed)
        size, widths, skills = features.size, config.hidden, config.skills
        inputs, hidden, outputs = {
            "mlp": (size, widths, skills),
            "lipschitz": (size, widths, skills),
            "linear": (size, (), skills),
            "separable": (size, widths, widths[-1]),
            "concat": (size + skills, widths, 1),
        }[config.discriminator]
        self._scores = perceptron("critic/scores", inputs, hidden, outputs, ACTIVATION)
        # Any network of a one-hot is a table.
        self._table = [Dense("critic/skill", skills, outputs)] * (
            config.discriminator == "separable"
        )
        has_baseline = config.bound in ("interpolated", "tuba")
        self._baseline = perceptron("critic/baseline", size, widths, 1, ACTIVATION) * has_baseline

    def init(self, key: PRNGKeyArray) -> Weights:
        return initial_weights(self._scores + self._table + self._baseline, key)

    def scores(self, weights: Weights, states: Float[Array, "rows features"]) -> Scores:
        """Score each state for every skill.

        A Lipschitz discriminator can only grow surer if the skills' features move further apart.
        """
        kind, skills = self.config.discriminator, self.config.skills
        every_skill = jnp.eye(skills)
        if kind == "lipschitz":
            kernels = (f"{layer.name}/kernel" for layer in self._scores)
            weights = weights | {
                name: weights[name] / spectral_norm(weights[name]) for name in kernels
            }
        if kind == "concat":
            pairs = [jnp.repeat(states, skills, axis=0), jnp.tile(every_skill, (len(states), 1))]
            return forward(self._scores, weights, jnp.hstack(pairs)).reshape(len(states), skills)
        encoded = forward(self._scores, weights, states)
        return encoded @ forward(self._table, weights, every_skill).T if self._table else encoded

    def classify(self, weights: Weights, features: Float[Array, "rows features"]) -> Array:
        """Return the skill that the discriminator takes each row of raw features for."""
        return self.scores(weights, standardize(weights, features)).argmax(axis=1)

    def measure(self, weights: Weights, steps: SkillTransitions) -> tuple[PerRow, dict[str, Array]]:
        scores, baseline = self.scores(weights, steps.after), jnp.zeros(len(steps.after))
        if self._baseline:
            baseline = forward(self._baseline, weights, steps.after)[:, 0]
        named = scores.argmax(axis=1) == steps.skill.argmax(axis=1)
        terms = bound(self.config.bound, scores, steps.skill, baseline, self.config.alpha)
        return terms, {"skill_accuracy": named.mean()}

    def loss(self, weights: Weights, steps: Steps) -> Float[Array, ""]:
        return -self.measure(weights, self.transitions(weights, steps))[0].mean()
