"""What a new run gets for the method that it uses, unless its recipe or the user says otherwise.

The defaults in `schema` cannot serve, because a stored run that lacks a key was trained with those.
"""

from mcpjax.config.schema import Config
from mcpjax.config.settings import Settings
from mcpjax.config.unused import why_unused

_ADVISED: Settings = {"evolution.fixed_std": True, "discovery.fall_penalty": 10.0}
RATE_AFTER_IMITATION = 1e-4
"""A higher learning rate lets PPO's first updates undo what the teacher taught."""


def method_settings(config: Config, recipe: Settings) -> Settings:
    advised = {k: x for k, x in _ADVISED.items() if k not in recipe and not why_unused(config, k)}
    if config.imitation.steps:
        advised["ppo.learning_rate"] = min(config.ppo.learning_rate, RATE_AFTER_IMITATION)
    return advised
