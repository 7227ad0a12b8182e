"""Skills that a discriminator can tell apart by their states (DIAYN: Eysenbach et al. 2018).

The reward is a lower bound on the mutual information of state and skill (Poole et al. 2019).
F[i, k] scores state i for skill k, and z is its true skill. Skills are drawn uniformly, so the
expectation over them is exact: M_i = mean_k exp(F[i, k]). The mean of the terms is the bound.
"""

import functools
import math

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float, PRNGKeyArray

from mcpjax.config.skills import DiscoveryConfig
from mcpjax.networks.blocks import Dense, Perceptron
from mcpjax.networks.module import PureModule, Weights
from mcpjax.objectives.skills.measure import SkillTransitions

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


class Discriminator(nnx.Module):
    """Scores each state for every skill. Two of the bounds also learn a baseline q(state)."""

    def __init__(self, config: DiscoveryConfig, features: int, rngs: nnx.Rngs) -> None:
        self.kind, self.skills = config.critic, config.skills
        widths, skills = config.hidden, config.skills
        inputs, hidden, outputs = {
            "mlp": (features, widths, skills),
            "lipschitz": (features, widths, skills),
            "linear": (features, (), skills),
            "separable": (features, widths, widths[-1]),
            "concat": (features + skills, widths, 1),
        }[config.critic]
        self.scores = Perceptron("critic/scores", inputs, hidden, outputs, ACTIVATION, rngs)
        separable, has_baseline = self.kind == "separable", config.bound in ("interpolated", "tuba")
        # Any network of a one-hot is a table.
        self.skill = nnx.data(Dense("critic/skill", skills, outputs, rngs) if separable else None)
        self.baseline = nnx.data(
            Perceptron("critic/baseline", features, widths, 1, ACTIVATION, rngs)
            if has_baseline
            else None
        )

    def __call__(self, states: Float[Array, "rows features"]) -> Scores:
        every_skill = jnp.eye(self.skills)
        if self.kind == "concat":
            each = jnp.repeat(states, self.skills, axis=0)
            pairs = jnp.concatenate([each, jnp.tile(every_skill, (len(states), 1))], axis=1)
            return self.scores(pairs).reshape(len(states), self.skills)
        encoded = self.scores(states)
        return encoded if self.skill is None else encoded @ self.skill(every_skill).T

    def log_baseline(self, states: Float[Array, "rows features"]) -> Float[Array, " rows"]:
        return jnp.zeros(len(states)) if self.baseline is None else self.baseline(states)[:, 0]


def spectral_norm(kernel: Float[Array, "inputs outputs"]) -> Float[Array, ""]:
    """The largest singular value, by power iteration."""
    fixed = jax.lax.stop_gradient(kernel)

    def refine(_: Array, vector: Array) -> Array:
        vector = fixed.T @ (fixed @ vector)
        return vector / jnp.linalg.norm(vector)

    return jnp.linalg.norm(kernel @ jax.lax.fori_loop(0, 16, refine, jnp.abs(fixed).sum(axis=0)))


class MutualInformation:
    """A step's reward is its own term of the bound, at the state that it leads to."""

    def __init__(self, config: DiscoveryConfig, features: int) -> None:
        self._config = config
        self.network = PureModule(functools.partial(Discriminator, config, features))

    def init(self, key: PRNGKeyArray) -> Weights:
        return self.network.init(key)

    def discriminator(self, weights: Weights) -> Discriminator:
        """A Lipschitz one can only grow surer if the skills' features move further apart."""
        if self._config.critic == "lipschitz":
            layers = [name for name in self.network.shapes if name.startswith("critic/scores/")]
            kernels = {name: weights[name] for name in layers if name.endswith("/kernel")}
            weights = weights | {name: x / spectral_norm(x) for name, x in kernels.items()}
        return self.network.bind(weights)

    def rewards(
        self, weights: Weights, steps: SkillTransitions
    ) -> tuple[Float[Array, " rows"], dict[str, Array]]:
        discriminator, config = self.discriminator(weights), self._config
        scores, baseline = discriminator(steps.after), discriminator.log_baseline(steps.after)
        named = scores.argmax(axis=1) == steps.skill.argmax(axis=1)
        terms = bound(config.bound, scores, steps.skill, baseline, config.alpha)
        return terms, {"skill_accuracy": named.mean()}

    def loss(self, weights: Weights, steps: SkillTransitions) -> Float[Array, ""]:
        return -self.rewards(weights, steps)[0].mean()
