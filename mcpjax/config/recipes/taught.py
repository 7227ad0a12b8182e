"""The arm learns from its script: whole tasks, or skills for a selector."""

from mcpjax.config.recipes.arm import ACCELERATOR, ARM, SELECTOR
from mcpjax.config.recipes.recipe import Recipe
from mcpjax.config.settings import Settings

_STUDENT: Settings = ARM | {
    "task.observe_offsets": True,
    "imitation.script": "arm",
    "imitation.starts": 0.5,
    "policy.hidden": (128, 128, 128),
    "policy.value_hidden": (32,),
    "policy.initial_std": 0.04,
    "ppo.envs": 512,
    "ppo.rollout_steps": 16,
    "ppo.epochs": 2,
    "ppo.minibatches": 16,
    # For a run that is given more steps than it imitates for.
    "ppo.learning_rate": 2e-5,
    "ppo.gamma": 0.97,
    "ppo.gae_lambda": 0.8,
    "eval.episodes": 64,
}
# A horizon is about the steps that the script needs.
_STACK: Settings = {
    "task.name": "stack-2-bricks",
    "task.training_episode_steps": 140,
    "imitation.horizon": 110,
}
_REASSEMBLE: Settings = {"task.name": "reassemble-3-bricks", "imitation.horizon": 220}
_SKILLS: Settings = {
    "discovery.objective": "teacher",
    "discovery.skills": 5,
    "discovery.redraw_steps": 25,
    # Random skills get nowhere, so most episodes start part of the way, and soon end.
    "task.training_episode_steps": 60,
    "imitation.starts": 0.8,
}
_SELECTOR: Settings = {
    "task.name": "stack-2-bricks",
    "task.observe_offsets": True,
    "skill_steps": 8,
    "ppo.rollout_steps": 8,
    "ppo.gamma": 0.99,
}


def _student(summary: str, settings: Settings, millions: int, scores: int) -> Recipe:
    steps = millions * 10**6
    cpu = {"steps": steps, "imitation.steps": steps, "eval.every": scores and steps // scores}
    accelerator = ACCELERATOR | {name: 4 * x for name, x in cpu.items()}
    return Recipe(summary, _STUDENT | settings, dict(cpu), accelerator)


RECIPES = {
    "stack-2-bricks": _student("a plain network learns to stack from a script", _STACK, 4, 4),
    "reassemble-3-bricks": _student("the same for three bricks", _REASSEMBLE, 6, 2),
    "stack-taught-skills": _student(
        "five skills learn from it to reach, grasp, lift, carry and release", _STACK | _SKILLS, 4, 0
    ),
    "stack-selector": Recipe(
        "a selector over those skills, frozen, learns to stack from the task's own reward",
        ARM | SELECTOR | _SELECTOR,
        {"steps": 3_000_000, "ppo.envs": 256, "eval.every": 1_000_000},
        ACCELERATOR | {"steps": 24_000_000},
        needs=("skills", "stack-taught-skills"),
    ),
}
