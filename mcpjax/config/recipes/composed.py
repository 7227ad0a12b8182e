"""Gather and the maze: the Ant's tasks in which skills pay, each with its flat baseline."""

from mcpjax.config.recipes.ant import EULER, SHORT_LINE_SEARCH
from mcpjax.config.recipes.recipe import Recipe
from mcpjax.config.settings import Settings

_COMMON: Settings = EULER | {
    "task.end_when_flipped": True,
    "policy.kind": "mlp",
    "policy.hidden": (128, 64),
    "policy.value_hidden": (128, 64),
    "ppo.learning_rate": 2e-3,
    "ppo.final_rate_fraction": 0.03,
    "ppo.gae_lambda": 0.8,
    "eval.episodes": 64,
}
_GATHER: Settings = {"task.name": "ant-gather", "ppo.gamma": 0.985}
_GATHER_SELECTOR: Settings = _GATHER | {
    "skill_steps": 3,
    "ppo.gamma": 0.99,
    "ppo.entropy_bonus": 0.015,
}
_MAZE: Settings = {"task.name": "ant-maze", "ppo.gamma": 0.997, "visit_bonus": 0.15}
_MAZE_SELECTOR: Settings = _MAZE | {"ppo.rollout_steps": 8, "ppo.entropy_bonus": 0.003}
_EVERY_STEP: Settings = {
    "policy.hidden": (64, 64),
    "policy.value_hidden": (64, 64),
    "ppo.epochs": 2,
    "ppo.gae_lambda": 0.9,
}
_GATE: Settings = {
    "policy.kind": "mcp",
    "policy.head_size": 32,
    "policy.explore": "weights",
    "policy.initial_std": 2.5,
    "ppo.learning_rate": 4e-3,
}
_FLAT: Settings = {"ppo.entropy_bonus": 0.002}
_FLAT_GATHER: Settings = {
    "ppo.epochs": 2,
    "ppo.gamma": 0.99,
    "ppo.gae_lambda": 0.9,
    "ppo.entropy_bonus": 0.006,
}
_GUARDED: Settings = _GATHER_SELECTOR | {
    "task.hazards": 8,
    "safety.method": "instinct",
    "safety.guards": "skill",
    "safety.cost_limit": 5.0,
}
_INSTINCT: Settings = {
    "safety.trains": "instinct",
    "safety.wanderers": 1.0,
    "safety.hold_steps": 4,
    # With less it keeps the Ant from apples near a hazard. With far more it never takes over.
    "safety.takeover_penalty": 0.06,
    "policy.hidden": (64, 64),
    "policy.initial_std": 0.6,
    "ppo.rollout_steps": 64,
    "ppo.gamma": 0.93,
    "ppo.gae_lambda": 0.7,
    "ppo.entropy_bonus": 0.0,
}
_SKILLS = ("skills", "ant-skills-agile")


def _recipe(
    summary: str,
    settings: Settings,
    millions: int,
    batch: tuple[int, int],
    needs: tuple[str, str] | None = None,
    scores: int = 4,
) -> Recipe:
    """`batch` is the environments and the minibatches, for a CPU."""
    cpu = dict(zip(("ppo.envs", "ppo.minibatches"), batch, strict=True))
    cpu |= {"steps": millions * 10**6, "eval.every": millions * 10**6 // scores}
    # As many updates, each of four times the samples.
    accelerator = SHORT_LINE_SEARCH | {name: 4 * x for name, x in cpu.items()}
    return Recipe(summary, _COMMON | settings, dict(cpu), accelerator, needs)


RECIPES = {
    "ant-gather-hierarchy": _recipe(
        "a selector over the agile skills collects apples", _GATHER_SELECTOR, 5, (256, 4), _SKILLS
    ),
    "ant-gather-transfer": _recipe(
        "a new gate over their primitives does",
        _GATHER | _EVERY_STEP | _GATE,
        10,
        (512, 8),
        ("primitives", "ant-skills-agile"),
    ),
    "ant-gather-flat": _recipe(
        "a plain network tries, with the steps of both stages",
        _GATHER | _FLAT_GATHER,
        24,
        (512, 8),
    ),
    "ant-gather-instinct": _recipe(
        "an instinct learns to steer those skills round hazards",
        _GUARDED | _INSTINCT,
        8,
        (256, 4),
        _SKILLS,
        # Its selector is untrained, so scores could not choose among its policies.
        scores=1,
    ),
    "ant-gather-safe": _recipe(
        "a new selector collects apples under that instinct",
        _GUARDED | {"safety.penalty": 0.03},
        5,
        (256, 4),
        ("instinct", "ant-gather-instinct"),
    ),
    "ant-maze-hierarchy": _recipe(
        "a selector over the agile skills finds the end of a U",
        _MAZE_SELECTOR,
        8,
        (256, 4),
        _SKILLS,
    ),
    "ant-maze-flat": _recipe(
        "a plain network tries, with the steps of both stages",
        _MAZE | _EVERY_STEP | _FLAT,
        22,
        (512, 8),
    ),
}
