"""The settings that a run's method takes no notice of."""

from mcpjax.config.phases import layer_names, trained_layers
from mcpjax.config.schema import Config


def why_unused(config: Config, key: str) -> str:
    """What the setting is for, if that is not part of this run."""
    for keys, (used, purpose) in _uses(config).items():
        if not used and any(key == k or (k[-1] == "." and key.startswith(k)) for k in keys.split()):
            return purpose
    return ""


def _uses(config: Config) -> dict[str, tuple[object, str]]:
    """The more general come first."""
    discovery, safety, ppo, trained = (
        config.discovery,
        config.safety,
        config.ppo,
        trained_layers(config),
    )
    objective, sac, evolution = discovery.objective, config.learner_name == "sac", config.evolution
    numbered = config.skills and not discovery.dimensions
    top_trains = layer_names(config)[0] in trained
    return {
        "sac.": (sac, "SAC"),
        "ppo. normalize.rewards": (not sac, "PPO"),
        "discovery.": (config.discovers, "skill discovery"),
        "evolution.": (config.evolves, "an evolution"),
        "imitation.learning_rate": (config.imitation.steps, "imitation.steps"),
        "imitation.horizon": (config.imitation.starts, "imitation.starts"),
        "skill_steps": (config.skills, "a selector"),
        "policy.primitives policy.head_size policy.single_log_std": (
            config.policy.kind == "mcp",
            "an MCP",
        ),
        "policy.new_primitive": (
            config.primitives and config.policy.explore == "actions",
            "a new gate that explores in actions",
        ),
        "policy.initial_std": (
            "instinct" in trained or not (numbered or config.init),
            "a new Gaussian policy",
        ),
        "ppo.target_std": (not numbered or list(trained) != ["selector"], "a Gaussian policy"),
        "ppo.schedule ppo.final_rate_fraction ppo.final_entropy_fraction ppo.target_kl": (
            not config.evolves,
            "a run of many PPO updates",
        ),
        "ppo.target_kl": (ppo.schedule == "adaptive", "ppo.schedule adaptive"),
        "ppo.final_rate_fraction": (
            ppo.schedule in ("anneal", "exponential"),
            "ppo.schedule anneal or exponential",
        ),
        "objective visit_bonus": (trained.keys() - {"instinct"}, "a policy that trains"),
        "discovery.novelty discovery.fall_penalty": (objective != "teacher", "discovered skills"),
        "discovery.learner": (config.learner == "auto" and top_trains, "learner auto"),
        "discovery.critic discovery.bound discovery.alpha": (
            objective == "mi",
            "discovery.objective mi",
        ),
        "discovery.alpha": (discovery.bound == "interpolated", "discovery.bound interpolated"),
        "discovery.directions": (
            objective == "metra" and not discovery.dimensions,
            "numbered METRA skills",
        ),
        "discovery.masks discovery.window discovery.action_change_weight": (
            objective == "masks",
            "discovery.objective masks",
        ),
        "discovery.window": (discovery.masks != "named", "masks that are windows"),
        "discovery.redraw_steps": (objective != "mi", "other skills than those of mi"),
        "discovery.hidden discovery.learning_rate": (
            objective in ("mi", "metra"),
            "discovery.objective mi or metra",
        ),
        "safety.cost_limit": (config.task.has_cost, "a task with a cost"),
        "safety.penalty": (trained.keys() - {"instinct"}, "a policy that trains"),
        "safety.penalty_rate": (safety.method == "lagrangian", "safety.method lagrangian"),
        "safety.trains": (not config.trains, "a run that does not give trains"),
        "safety.guards": (config.has_instinct, "an instinct"),
        "safety.turn_updates": (len(trained) > 1, "layers that take turns"),
        "safety.instinct_penalty safety.takeover_penalty safety.wanderers safety.hold_steps": (
            "instinct" in trained,
            "an instinct that trains",
        ),
        "evolution.learning_rate": (evolution.algorithm == "es", "evolution.algorithm es"),
        "evolution.elite_share": (evolution.algorithm == "ga", "evolution.algorithm ga"),
    }
