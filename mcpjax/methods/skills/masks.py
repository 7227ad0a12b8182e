"""Skills that each change some of the features, and leave the others alone."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from numpy.typing import NDArray

from mcpjax.agents.dense import QUIET, Weights
from mcpjax.agents.networks import FIRST_LAYER, MEAN_LAYER
from mcpjax.config.sections import DiscoveryConfig
from mcpjax.errors import UsageError
from mcpjax.methods.skills.features import Features
from mcpjax.methods.skills.objective import SkillObjective, SkillTransitions


def window_starts(config: DiscoveryConfig, features: int, seed: int) -> list[int]:
    """No two are the same, and they are spread over all of the features."""
    skills, last = config.skills, features - config.window
    if last < 0:
        raise UsageError(
            f"discovery.window ({config.window}) is wider than the {features} features of the "
            "observation that skills see. Lower it, or name more in discovery.features."
        )
    if skills > last + 1:
        raise UsageError(
            f"{features} features have {last + 1} windows of {config.window}, too few for "
            f"{skills} skills. Lower discovery.skills or discovery.window."
        )
    if config.masks == "sliding_window":
        return [round(skill * last / (skills - 1)) for skill in range(skills)]
    # One from each stretch: drawn freely, they could all miss the end of the observation.
    random = np.random.default_rng(seed)
    return [int(random.choice(part)) for part in np.array_split(np.arange(last + 1), skills)]


def skill_masks(config: DiscoveryConfig, features: Features, seed: int) -> NDArray[np.bool_]:
    """A row for each skill, and a column for each feature."""
    if config.masks == "named":
        return np.array([features.mask([names]) for names in config.named_masks])
    offsets = np.arange(features.size) - np.c_[window_starts(config, features.size, seed)]
    return (offsets >= 0) & (offsets < config.window)


def diversify_init(weights: Weights, skills: int) -> Weights:
    """A new policy's, changed so that each skill starts with an action of its own.

    A change pays the same in either direction, and a skill keeps to the one that it starts in.
    With the usual quiet start, the skills of one network all end up going the same way.
    """
    first, last = f"{FIRST_LAYER}/kernel", f"{MEAN_LAYER}/kernel"
    one_hot = 2 * len(weights[first]) ** 0.5
    louder = jnp.asarray(weights[first]).at[-skills:].multiply(one_hot)
    return weights | {first: louder, last: weights[last] * (0.2 / QUIET)}


class Masks(SkillObjective):
    """r = |change of the skill's features| - |change of the rest| + c |change of the action|"""

    def __init__(self, config: DiscoveryConfig, features: Features, seed: int) -> None:
        super().__init__(config, features, seed)
        self._masks, self._weight = skill_masks(config, features, seed), config.action_change_weight

    def measure(
        self, weights: Weights, steps: SkillTransitions
    ) -> tuple[Float[Array, " rows"], dict[str, Array]]:
        own = jnp.asarray(self._masks)[steps.skill.argmax(axis=1)]
        change = steps.after - steps.before
        inside, outside, jerk = (
            jnp.linalg.norm(x, axis=1) for x in (change * own, change * ~own, steps.action_change)
        )
        return inside - outside + self._weight * jerk, {}
