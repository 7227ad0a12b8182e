"""A user's `mcpjax.Objective`, as one of a phase's."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from mcpjax import digests, extensions
from mcpjax.agents.rollout import Batch, Metrics
from mcpjax.agents.selector import Selector
from mcpjax.errors import UsageError
from mcpjax.networks.module import Weights, float_arrays, tracing, under, within
from mcpjax.objectives.objective import Objective, Setting
from mcpjax.tasks.faults import FAULT, WILDEST, usable

PREFIX = "objective"


class CustomObjective(Objective, name="custom"):
    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        layer, self._own = self.layer, extensions.OBJECTIVES[self.config.objective]()
        size = layer.skills.size if isinstance(layer, Selector) else layer.spaces.action_size
        self._own.obs_size, self._own.action_size = layer.inputs.obs_size, size
        weights = jax.eval_shape(self.weights, jax.random.PRNGKey(0))
        self.learning_rate = self._own.learning_rate if weights else 0.0
        self._fixed = {} if self.learning_rate else self.weights(jax.random.PRNGKey(0))
        obs, each = jnp.zeros((3, layer.inputs.obs_size)), jnp.zeros(3)
        rows = Batch(obs, jnp.zeros((3, size)), each, each, obs, each > 0, {})
        self._examples = weights, rows
        for method in (self.label, self.loss):
            jax.eval_shape(method, weights, rows)

    def weights(self, key: PRNGKeyArray) -> Weights:
        return self.layer.stored(under(PREFIX, float_arrays(self._own.init(key), self._own)))

    def start(self, params: Weights) -> Weights:
        return self._fixed

    def label(self, params: Weights, rows: Batch) -> tuple[Float[Array, " rows"], Metrics]:
        given = jnp.where(
            rows.diverged, 0.0, self._call("rewards", params, rows, rows.reward.shape)
        )
        reward, method = usable(given), f"{type(self._own).__name__}.rewards"
        calm = jnp.abs(rows.next_obs).max(axis=1) <= WILDEST
        faults = jnp.sum((reward != given) & calm)
        return reward, {"objective_reward": reward.mean(), FAULT + method: faults}

    def digests(self) -> dict[str, str]:
        weights, rows = self._examples
        steps = extensions.Steps(rows.obs, rows.action, rows.reward, rows.next_obs)
        return {
            f"the objective's {name}": digests.of_function(
                getattr(self._own, name), within(PREFIX, self.layer.own(weights)), steps
            )
            for name in ("rewards", "loss")
        }

    def loss(self, params: Weights, rows: Batch) -> Float[Array, ""]:
        return self._call("loss", params, rows, ())

    def _call(self, method: str, params: Weights, rows: Batch, shape: tuple[int, ...]) -> Array:
        steps = extensions.Steps(rows.obs, rows.action, rows.reward, rows.next_obs)
        with tracing(f"{type(self._own).__name__}.{method}"):
            result = getattr(self._own, method)(within(PREFIX, self.layer.own(params)), steps)
        if result is None or jnp.shape(result) != shape:
            raise UsageError(
                f"{type(self._own).__name__}.{method} must return the shape {shape} for "
                f"{len(rows.obs)} steps, and gave {None if result is None else jnp.shape(result)}."
            )
        return jnp.asarray(result, jnp.float32)
