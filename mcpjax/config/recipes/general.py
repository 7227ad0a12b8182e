"""Each method for any task, which `--task.name` gives. These are starting points, not tunings."""

from mcpjax.config.recipes.recipe import Recipe
from mcpjax.config.settings import Settings

_COMMON: Settings = {
    "policy.kind": "mlp",
    "policy.head_size": 32,
    "ppo.learning_rate": 2e-3,
    "ppo.gamma": 0.98,
    "ppo.gae_lambda": 0.9,
    "ppo.entropy_bonus": 0.01,
}
_CPU: Settings = {"steps": 1_000_000, "eval.every": 250_000}
_ACCELERATOR: Settings = {
    "steps": 12_000_000,
    "ppo.envs": 2048,
    "ppo.rollout_steps": 16,
    "ppo.minibatches": 16,
    "eval.every": 2_000_000,
}
_SKILLS: Settings = {
    "discovery.objective": "metra",
    "discovery.skills": 8,
    "discovery.directions": "circle",
    "discovery.redraw_steps": 50,
    "ppo.entropy_bonus": 0.002,
}
_INSTINCT: Settings = {
    "safety.method": "instinct",
    "safety.trains": "instinct",
    "safety.wanderers": 0.5,
    "safety.cost_limit": 0.0,
}


def _recipe(summary: str, settings: Settings, needs: tuple[str, str] | None = None) -> Recipe:
    return Recipe(summary, _COMMON | settings, _CPU, _ACCELERATOR, needs)


RECIPES = {
    "mlp": _recipe("a plain network learns the task that --task.name gives", {}),
    "mcp": _recipe("a gate over 8 primitives learns that task", {"policy.kind": "mcp"}),
    "skills": _recipe("8 METRA skills are learnt on that task, without its reward", _SKILLS),
    "hierarchy": Recipe(
        "a selector over those skills, frozen, learns that task",
        _COMMON | {"ppo.learning_rate": 5e-3, "ppo.rollout_steps": 8},
        _CPU | {"ppo.envs": 64},
        _ACCELERATOR | {"ppo.rollout_steps": 8},
        needs=("skills", "skills"),
    ),
    "instinct": _recipe(
        "an instinct learns to keep that task's cost low", _INSTINCT, needs=("init", "mlp")
    ),
    "guarded": _recipe(
        "a new policy learns that task under the instinct, frozen",
        {"safety.method": "instinct"},
        needs=("instinct", "instinct"),
    ),
}
