"""An objective and a network of your own.

mcpjax train mlp --import examples/curiosity.py --task.name mountain-car \
    --objective curiosity --policy.kind gated
"""

import jax
import jax.numpy as jnp

import mcpjax


class Curiosity(mcpjax.Objective, name="curiosity"):
    """A bonus for the steps that a linear model of the task predicts worst."""

    learning_rate = 0.01

    def init(self, key):
        return {"model": jnp.zeros((self.obs_size + self.action_size + 1, self.obs_size))}

    def rewards(self, weights, steps):
        surprise = self.errors(weights, steps)
        return steps.reward + 0.1 * surprise / (surprise.mean() + 1e-8)

    def loss(self, weights, steps):
        return self.errors(weights, steps).mean()

    def errors(self, weights, steps):
        known = jnp.hstack([steps.obs, steps.action, jnp.ones((len(steps.obs), 1))])
        return jnp.square(known @ weights["model"] - steps.next_obs).mean(axis=1)


class Gated(mcpjax.Network, name="gated"):
    """One hidden layer of gated linear units."""

    def init(self, key):
        width = self.settings.hidden[0]
        value, gate = jax.random.normal(key, (2, self.obs_size, width)) / self.obs_size**0.5
        return {
            "value": value,
            "gate": gate,
            "output": jnp.zeros((width, self.action_size)),
            "log_std": jnp.full(self.action_size, jnp.log(self.settings.initial_std)),
        }

    def __call__(self, weights, obs):
        hidden = (obs @ weights["value"]) * jax.nn.sigmoid(obs @ weights["gate"])
        return hidden @ weights["output"], weights["log_std"]
