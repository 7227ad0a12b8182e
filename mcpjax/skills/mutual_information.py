"""Skills that a critic can tell apart by their states (DIAYN: Eysenbach et al. 2018)."""

import functools

import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float, PRNGKeyArray

from mcpjax.config.skills import DiscoveryConfig
from mcpjax.policies.layers import Dense, Perceptron
from mcpjax.policies.network import Network, Weights
from mcpjax.skills.bounds import Scores, bound
from mcpjax.skills.objective import Moves

ACTIVATION = "relu"


class Critic(nnx.Module):
    """Scores each state for every skill. Two of the bounds also learn a baseline q(state)."""

    def __init__(self, config: DiscoveryConfig, features: int, rngs: nnx.Rngs) -> None:
        self.kind, self.skills = config.critic, config.skills
        widths, skills = config.hidden, config.skills
        inputs, hidden, outputs = {
            "mlp": (features, widths, skills),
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


class MutualInformation:
    """A step's reward is its own term of the bound, at the state that it leads to."""

    def __init__(self, config: DiscoveryConfig, features: int) -> None:
        self._config = config
        self.network = Network(functools.partial(Critic, config, features))

    def init(self, key: PRNGKeyArray) -> Weights:
        return self.network.init(key)

    def rewards(
        self, weights: Weights, moves: Moves
    ) -> tuple[Float[Array, " rows"], dict[str, Array]]:
        critic, config = self.network.bind(weights), self._config
        scores, baseline = critic(moves.after), critic.log_baseline(moves.after)
        named = scores.argmax(axis=1) == moves.skill.argmax(axis=1)
        terms = bound(config.bound, scores, moves.skill, baseline, config.alpha)
        return terms, {"skill_accuracy": named.mean()}

    def loss(self, weights: Weights, moves: Moves) -> Float[Array, ""]:
        return -self.rewards(weights, moves)[0].mean()
