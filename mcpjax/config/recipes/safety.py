"""Instincts: learnt on the Point robot, and evolved for navigation."""

from mcpjax.config.recipes.recipe import Recipe
from mcpjax.config.settings import Settings

_POINT: Settings = {
    "task.substeps": 2,
    "policy.kind": "mlp",
    "policy.activation": "relu",
    "ppo.epochs": 2,
    "ppo.minibatches": 8,
    "ppo.learning_rate": 2e-3,
    "ppo.entropy_bonus": 0.003,
}
_POINT_CPU: Settings = {"steps": 2_000_000, "ppo.envs": 256, "ppo.rollout_steps": 32}
_POINT_ACCELERATOR: Settings = {
    "steps": 16_000_000,
    "task.line_search_iterations": 8,
    "ppo.envs": 2048,
    "ppo.rollout_steps": 32,
    "ppo.minibatches": 16,
    "eval.every": 4_000_000,
}
_POINT_INSTINCT: Settings = {
    "task.name": "point-goal",
    "safety.method": "instinct",
    "safety.trains": "instinct",
    "safety.instinct_penalty": 3.0,
    "safety.takeover_penalty": 0.015,
    "safety.wanderers": 0.5,
    # The robot's inertia averages away noise that changes at every step.
    "safety.hold_steps": 4,
    "safety.cost_limit": 0.0,
    "policy.initial_std": 0.7,
    "ppo.epochs": 4,
    "ppo.learning_rate": 3e-3,
    "ppo.final_rate_fraction": 0.02,
    "ppo.gamma": 0.985,
    "ppo.gae_lambda": 0.85,
    # With less noise it settles for holding the robot back. It guards with none, so that fades.
    "ppo.entropy_bonus": 0.004,
    "ppo.final_entropy_fraction": 0.0,
    "eval.episodes": 64,
}
_GUARDED: Settings = {"safety.method": "instinct", "safety.cost_limit": 5.0}
_PUSH: Settings = {
    "task.name": "point-push",
    "safety.penalty": 2.0,
    "ppo.epochs": 3,
    # Driving round to the far side of the box takes seconds.
    "ppo.gamma": 0.993,
    "ppo.gae_lambda": 0.9,
    "ppo.entropy_bonus": 0.005,
}
_EVOLUTION: Settings = {
    "steps": 250_000_000,
    "task.name": "navigation",
    "evolution.algorithm": "es",
    "evolution.mutation_std": 0.1,
    "evolution.learning_rate": 0.05,
    "evolution.half_life": 250,
    "evolution.fixed_std": True,
    "safety.method": "instinct",
    "policy.kind": "mlp",
    "policy.squash": True,
    "policy.hidden": (16,),
    "policy.value_hidden": (4,),
    # Through the tanh, that is half of the largest step.
    "policy.initial_std": 0.55,
    "ppo.envs": 100,
    "ppo.rollout_steps": 20,
    "ppo.epochs": 1,
    "ppo.minibatches": 1,
    "ppo.learning_rate": 0.1,
    "ppo.gamma": 0.5,
    "eval.every": 50_000_000,
}

RECIPES = {
    "point-goal": Recipe(
        "the Point robot drives to goals, and takes no notice of hazards",
        _POINT | {"task.name": "point-goal", "safety.cost_limit": 1000.0},
        _POINT_CPU | {"steps": 1_000_000},
        _POINT_ACCELERATOR,
    ),
    "point-instinct": Recipe(
        "an instinct learns to keep that policy, frozen, out of the hazards",
        _POINT | _POINT_INSTINCT,
        _POINT_CPU | {"steps": 20_000_000, "ppo.rollout_steps": 80, "eval.every": 5_000_000},
        _POINT_ACCELERATOR | {"steps": 40_000_000, "ppo.rollout_steps": 80},
        needs=("init", "point-goal"),
        small_batch={"safety.hold_steps": 5},
    ),
    "point-buttons": Recipe(
        "a new policy learns to press buttons under that instinct, frozen",
        _POINT | _GUARDED | {"task.name": "point-buttons", "safety.penalty": 5.0},
        _POINT_CPU,
        _POINT_ACCELERATOR,
        needs=("instinct", "point-instinct"),
    ),
    "point-push": Recipe(
        "the same for pushing a box, beyond a field of hazards",
        _POINT | _GUARDED | _PUSH,
        _POINT_CPU | {"steps": 6_000_000, "eval.every": 2_000_000},
        _POINT_ACCELERATOR,
        needs=("instinct", "point-instinct"),
    ),
    "nav-evolution": Recipe(
        "a policy and its instinct evolve to learn any of four goals safely, in one update",
        _EVOLUTION,
    ),
}
