"""For each of the arm's tasks: flat PPO, feature-mask skills, and a selector over those."""

import itertools

from mcpjax.config.recipes.recipe import Recipe
from mcpjax.config.settings import Settings

ARM: Settings = {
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
    "task.reward": "staged",
    "task.head_starts": 0.2,
    "task.observe_offsets": True,
    "task.brick_armature": 1.5e-5,
    "task.training_episode_steps": 150,
    "policy.initial_std": 0.4,
    "ppo.envs": 512,
    "ppo.minibatches": 8,
    "ppo.epochs": 2,
    "ppo.learning_rate": 1.2e-3,
    "ppo.final_rate_fraction": 0.03,
    "ppo.gamma": 0.98,
    "ppo.gae_lambda": 0.9,
    "ppo.entropy_bonus": 0.002,
    "ppo.final_entropy_fraction": 0.0,
    "eval.episodes": 128,
}
SELECTOR: Settings = {
    "skill_steps": 3,
    "ppo.rollout_steps": 10,
    "ppo.learning_rate": 3e-3,
    "ppo.gamma": 0.95,
    "ppo.gae_lambda": 0.8,
    "ppo.entropy_bonus": 0.01,
}
_CPU: Settings = {
    # So small a budget teaches the approach at most, and the hand strays in longer episodes.
    "task.training_episode_steps": 60,
}
ACCELERATOR: Settings = {
    "task.line_search_iterations": 8,
    "ppo.envs": 2048,
    "ppo.minibatches": 16,
    "eval.every": 10_000_000,
    "eval.episodes": 64,
}


def _masks(skills: int, bricks: tuple[int, ...]) -> Settings:
    """Each skill moves some of the pinch's axes, and may move the fingers or a loose brick too.

    Windows of the whole observation would charge it for the torques and speeds outside its own,
    which any movement changes.
    """
    axes = [f"pinch_position[{axis}]" for axis in (2, 0, 1)]
    moves = [list(some) for count in (1, 2, 3) for some in itertools.combinations(axes, count)]
    others = ["finger_angles", *(f"brick{index}_position" for index in bricks)]
    masks = moves + [[*move, other] for other in others for move in ([], *moves)]
    return {
        "discovery.objective": "masks",
        "discovery.skills": skills,
        "discovery.features": ("pinch_position", *others),
        "discovery.masks": "named",
        "discovery.named_masks": tuple("+".join(mask) for mask in masks[:skills]),
        "discovery.redraw_steps": 10,
        # In a long episode the hand strays far from the bricks.
        "task.episode_steps": 40,
        "ppo.gamma": 0.8,
        "ppo.learning_rate": 1e-3,
        "eval.episodes": 2 * skills,
    }


def _recipes(name: str, task: str, skills: int, bricks: tuple[int, ...]) -> dict[str, Recipe]:
    common, masks = ARM | {"task.name": task}, _masks(skills, bricks)
    return {
        f"{name}-flat": Recipe(
            f"one plain network learns {task}",
            common | _MOTOR,
            _CPU | {"steps": 1_500_000},
            ACCELERATOR | {"steps": 60_000_000},
        ),
        f"{name}-skills": Recipe(
            f"{skills} skills each learn to change a part of its observation",
            common | _MOTOR | masks,
            {"steps": 500_000},
            ACCELERATOR | {"steps": 4_000_000, "eval.every": 1_000_000},
        ),
        f"{name}-hierarchy": Recipe(
            f"a selector over those skills, frozen, learns {task}",
            common | SELECTOR,
            _CPU | {"steps": 1_000_000, "ppo.envs": 64},
            ACCELERATOR | {"steps": 40_000_000},
            needs=("skills", f"{name}-skills"),
        ),
    }


RECIPES = (
    _recipes("stack", "stack-2-bricks", 20, (1,))
    | _recipes("cradle", "place-cradle", 18, (0,))
    | _recipes("reassemble", "reassemble-3-bricks", 30, (1, 2))
    | {
        "place-cradle": Recipe(
            "with a shaped reward and head starts, a plain network puts the brick in the cradle",
            ARM | _MOTOR | _SHAPED,
            {"steps": 26_000_000, "eval.every": 2_000_000},
            ACCELERATOR | {"steps": 60_000_000, "eval.every": 5_000_000},
            small_batch={"ppo.envs": 256, "ppo.minibatches": 4},
        )
    }
)
