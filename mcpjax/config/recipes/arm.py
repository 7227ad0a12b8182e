"""For each of the arm's tasks: flat PPO, feature-mask skills, and a selector over those."""

from mcpjax.config.recipes.recipe import Recipe
from mcpjax.config.settings import Settings

_ARM: Settings = {
    "task.substeps": 5,
    "policy.kind": "mlp",
    "policy.activation": "elu",
    "eval.every": 500_000,
    "eval.episodes": 32,
}
_MOTOR: Settings = {
    "policy.hidden": (128, 128),
    "policy.value_hidden": (128, 128),
    "policy.initial_std": 0.3,
    "ppo.envs": 256,
    "ppo.rollout_steps": 16,
    "ppo.epochs": 3,
    "ppo.learning_rate": 6e-4,
    "ppo.gamma": 0.95,
    "ppo.gae_lambda": 0.8,
    "ppo.entropy_bonus": 0.003,
}
_SHAPED: Settings = {
    "task.name": "place-cradle",
    "task.reward": "dense",
    "task.head_starts": 0.35,
    "task.observe_offsets": True,
    "task.episode_steps": 125,
    "eval.episodes": 64,
}
_SELECTOR: Settings = {"ppo.learning_rate": 3e-3, "ppo.entropy_bonus": 0.01, "ppo.rollout_steps": 5}
_ACCELERATOR: Settings = {
    "ppo.envs": 2048,
    "ppo.minibatches": 16,
    "eval.every": 10_000_000,
    "eval.episodes": 64,
}


def _recipes(name: str, task: str, skills: int) -> dict[str, Recipe]:
    common = _ARM | {"task.name": task}
    masks = {"discovery.objective": "masks", "discovery.skills": skills}
    return {
        f"{name}-flat": Recipe(
            f"one plain network learns {task}",
            common | _MOTOR,
            {"steps": 2_000_000},
            _ACCELERATOR | {"steps": 60_000_000},
        ),
        f"{name}-skills": Recipe(
            f"{skills} skills each learn to change one window of its observation",
            common | _MOTOR | masks,
            {"steps": 1_000_000},
            _ACCELERATOR | {"steps": 20_000_000},
        ),
        f"{name}-hierarchy": Recipe(
            f"a selector over those skills, frozen, learns {task}",
            common | _SELECTOR,
            {"steps": 1_000_000, "ppo.envs": 64, "eval.every": 250_000},
            _ACCELERATOR | {"steps": 40_000_000},
            needs=("skills", f"{name}-skills"),
        ),
    }


RECIPES = (
    _recipes("stack", "stack-2-bricks", 20)
    | _recipes("cradle", "place-cradle", 18)
    | _recipes("reassemble", "reassemble-3-bricks", 30)
    | {
        "place-cradle": Recipe(
            "with a shaped reward and head starts, a plain network puts the brick in the cradle",
            _ARM | _MOTOR | _SHAPED,
            {"steps": 12_000_000, "eval.every": 2_000_000},
            _ACCELERATOR | {"steps": 60_000_000},
        )
    }
)
