"""Skills on Mountain Car."""

from mcpjax.config.recipes.recipe import Recipe
from mcpjax.config.settings import Settings

_CAR: Settings = {
    "task.name": "mountain-car",
    "policy.kind": "mlp",
    "policy.initial_std": 0.7,
    "ppo.rollout_steps": 64,
    "ppo.epochs": 2,
    "ppo.minibatches": 16,
}
_CAR_SKILLS: Settings = {
    "discovery.objective": "mi",
    "discovery.learning_rate": 3e-3,
    # Without it each skill parks somewhere, which is enough to tell them apart.
    "discovery.novelty": 1.5,
    "eval.episodes": 10,
}
_CAR_PPO: Settings = {
    "steps": 8_000_000,
    "ppo.learning_rate": 2e-3,
    "ppo.entropy_bonus": 0.001,
    "eval.every": 1_000_000,
}
_CAR_SAC: Settings = {
    "steps": 1_000_000,
    "discovery.learner": "sac",
    "sac.envs": 64,
    "sac.rollout_steps": 32,
    "sac.learning_rate": 2e-3,
    "policy.activation": "relu",
    "eval.every": 125_000,
}
_ACCELERATOR: Settings = {"ppo.envs": 512}
_SAC_ACCELERATOR: Settings = {"sac.envs": 256, "sac.rollout_steps": 8}
_CAR_FINETUNE: Settings = {"steps": 1_000_000, "ppo.gamma": 0.999, "eval.every": 250_000}

RECIPES = {
    "car-skills": Recipe(
        "10 skills, learnt with no reward, spread over Mountain Car's states",
        _CAR | _CAR_SKILLS | _CAR_PPO,
        accelerator=_ACCELERATOR | {"steps": 16_000_000, "eval.every": 2_000_000},
        small_batch={"ppo.envs": 128},
    ),
    "car-skills-sac": Recipe(
        "the same with SAC as the learner",
        _CAR | _CAR_SKILLS | _CAR_SAC,
        accelerator=_SAC_ACCELERATOR,
    ),
    "car-finetune": Recipe(
        "the best of those skills goes on to learn the task's own reward",
        _CAR | _CAR_FINETUNE,
        accelerator=_ACCELERATOR | {"steps": 4_000_000, "eval.every": 1_000_000},
        small_batch={"ppo.envs": 128},
        needs=("init", "car-skills"),
    ),
}
