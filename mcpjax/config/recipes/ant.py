"""The Ant: MCP, transfer, skills and a hierarchy."""

from mcpjax.config.recipes.recipe import Recipe
from mcpjax.config.settings import Settings

_ANT: Settings = {
    "task.name": "ant",
    "task.end_when_flipped": True,
    "policy.head_size": 32,
    "policy.initial_std": 0.4,
    "ppo.epochs": 2,
    "ppo.learning_rate": 2.5e-3,
    "ppo.gamma": 0.98,
    "ppo.gae_lambda": 0.8,
    "ppo.entropy_bonus": 0.02,
}
_WALK: Settings = {
    "ppo.minibatches": 8,
    "ppo.learning_rate": 2e-3,
    "ppo.final_rate_fraction": 0.03,
    "ppo.gae_lambda": 0.75,
    # Steady noise finds a fast gait. Less of it at the end stops the falls.
    "ppo.target_std": 0.23,
    "ppo.final_entropy_fraction": 0.0,
    "eval.every": 2_000_000,
    "eval.episodes": 64,
}
_ANT_CPU: Settings = _WALK | {"steps": 14_000_000, "ppo.envs": 512, "ppo.rollout_steps": 32}
_SMALL_BATCH: Settings = {"ppo.envs": 128, "ppo.rollout_steps": 32, "ppo.minibatches": 4}
# With 7 substeps, the gaits that are learnt are a tenth slower.
EULER: Settings = {"task.integrator": "euler", "task.substeps": 10}
# MJX takes every iteration of a line search, and the solver converges with these.
SHORT_LINE_SEARCH: Settings = {"task.line_search_iterations": 8}
_ACCELERATOR: Settings = {
    **EULER,
    **SHORT_LINE_SEARCH,
    "steps": 12_000_000,
    "ppo.envs": 2048,
    "ppo.rollout_steps": 16,
    "ppo.epochs": 3,
    "ppo.minibatches": 16,
    "eval.every": 2_000_000,
}
_ANT_ACCELERATOR: Settings = (
    _ACCELERATOR | _WALK | {"steps": 26_000_000, "ppo.epochs": 2, "eval.every": 3_250_000}
)
_SPRINT: Settings = {
    "task.headings": (0,),
    "task.observe_heading": False,
    "policy.kind": "mlp",
    # More passes and less noise find a gait sooner, though not the best one.
    "ppo.epochs": 4,
    "ppo.entropy_bonus": 0.01,
}
_SPRINT_CPU: Settings = {
    "steps": 1_000_000,
    "ppo.envs": 128,
    "ppo.rollout_steps": 16,
    "ppo.learning_rate": 1.2e-3,
    "eval.every": 500_000,
}
_TRANSFER: Settings = {
    "task.heading_range": (270, 360),
    "policy.new_primitive": True,
    "ppo.epochs": 4,
    # The high rate finds the heading at once. Unless it then falls, its noise caps the return.
    "ppo.schedule": "exponential",
    "ppo.learning_rate": 2e-3,
    "ppo.final_rate_fraction": 0.01,
    "ppo.gamma": 0.985,
    "ppo.gae_lambda": 0.7,
    "ppo.target_std": 0.22,
    "ppo.entropy_bonus": 0.01,
    "ppo.final_entropy_fraction": 0.0,
}
_TRANSFER_CPU: Settings = {
    "steps": 2_000_000,
    "ppo.envs": 64,
    "ppo.rollout_steps": 16,
    "eval.every": 500_000,
}
_TRANSFER_ACCELERATOR: Settings = {
    "steps": 3_000_000,
    "ppo.envs": 512,
    "ppo.epochs": 4,
    "ppo.minibatches": 4,
    "eval.every": 500_000,
}
_ANT_SKILLS: Settings = {
    "task.headings": (0,),
    "task.observe_heading": False,
    "task.episode_steps": 200,
    "policy.kind": "mlp",
    "discovery.objective": "metra",
    "discovery.skills": 16,
    "discovery.features": ("xy",),
    "discovery.directions": "circle",
    "discovery.redraw_steps": 50,
    "ppo.learning_rate": 1.5e-3,
    # Nothing charges for large actions here, so a larger bonus makes the Ant thrash and spin.
    "ppo.entropy_bonus": 0.002,
    "eval.episodes": 48,
}
_LONG_SKILLS: Settings = EULER | {"ppo.envs": 512, "ppo.minibatches": 8, "eval.every": 3_500_000}
_LONG_SKILLS_ACCELERATOR: Settings = _ACCELERATOR | {"steps": 26_000_000, "ppo.epochs": 2}
_CONTINUOUS: Settings = {
    "policy.kind": "mcp",
    "discovery.redraw_steps": 25,
    "discovery.dimensions": 2,
    "discovery.skills": 48,
    "discovery.fall_penalty": 30.0,
    "ppo.learning_rate": 2e-3,
    "ppo.final_rate_fraction": 0.03,
    "ppo.gae_lambda": 0.75,
    "ppo.entropy_bonus": 0.01,
    "ppo.final_entropy_fraction": 0.0,
    "ppo.target_std": 0.25,
}
# Skills that are redrawn this often are slower, and turn in half the distance.
_AGILE: Settings = {"discovery.redraw_steps": 10, "discovery.fall_penalty": 15.0}
_DIAYN: Settings = {
    "discovery.objective": "mi",
    "discovery.features": ("velocity[0:2]",),
    "discovery.unit": 1.0,
    "discovery.critic": "lipschitz",
    "discovery.fall_penalty": 10.0,
}
_HIERARCHY: Settings = {
    "task.name": "ant-waypoints",
    "task.reward": "sparse",
    # An Ant that has strayed seldom meets its waypoint again, so short episodes teach more.
    "task.training_episode_steps": 300,
    "policy.kind": "mlp",
    "ppo.epochs": 4,
    "ppo.learning_rate": 5e-3,
}

RECIPES = {
    "ant-mcp": Recipe(
        "a gate over 8 primitives walks the Ant in four headings",
        _ANT | {"policy.kind": "mcp"},
        _ANT_CPU,
        _ANT_ACCELERATOR,
        small_batch=_SMALL_BATCH,
    ),
    "ant-mlp": Recipe(
        "the same task with a plain network, as a baseline",
        _ANT | {"policy.kind": "mlp"},
        _ANT_CPU,
        _ANT_ACCELERATOR,
        small_batch=_SMALL_BATCH,
    ),
    "ant-sprint": Recipe(
        "Gymnasium's own task, of one heading, as soon as it can be learnt",
        _ANT | _SPRINT,
        _SPRINT_CPU,
        _ACCELERATOR | {"steps": 6_000_000, "ppo.learning_rate": 1.2e-3},
        small_batch=_SMALL_BATCH,
    ),
    "ant-mcp-270": Recipe(
        "primitives for transfer: ant-mcp on every heading from 0 to 270",
        _ANT | {"policy.kind": "mcp", "task.heading_range": (0, 270)},
        _ANT_CPU,
        _ANT_ACCELERATOR,
        small_batch=_SMALL_BATCH,
    ),
    "ant-transfer": Recipe(
        "a new gate over those primitives, frozen, and a new one learn the headings 270 to 360",
        _ANT | {"policy.kind": "mcp"} | _TRANSFER,
        _TRANSFER_CPU,
        _ACCELERATOR | _TRANSFER_ACCELERATOR,
        needs=("primitives", "ant-mcp-270"),
        small_batch={"ppo.envs": 32},
    ),
    "ant-skills": Recipe(
        "16 skills, learnt with no reward, take the Ant in all directions",
        # It was tuned, and its results were measured, without a penalty for falling.
        _ANT | _ANT_SKILLS | {"discovery.fall_penalty": 0.0},
        {"steps": 4_000_000, "ppo.minibatches": 8, "eval.every": 1_000_000},
        _ACCELERATOR,
    ),
    "ant-skills-continuous": Recipe(
        "an MCP with a skill for every direction, which also leads the Ant to any goal",
        _ANT | _ANT_SKILLS | _CONTINUOUS,
        _LONG_SKILLS | {"steps": 17_000_000},
        _LONG_SKILLS_ACCELERATOR,
    ),
    "ant-skills-agile": Recipe(
        "the same, slower but quicker to turn, for a selector or a new gate",
        _ANT | _ANT_SKILLS | _CONTINUOUS | _AGILE,
        _LONG_SKILLS | {"steps": 14_000_000},
        _LONG_SKILLS_ACCELERATOR,
    ),
    "ant-skills-diayn": Recipe(
        "16 DIAYN skills that travel",
        _ANT | _ANT_SKILLS | _DIAYN,
        _LONG_SKILLS | {"steps": 6_000_000, "ppo.envs": 256, "eval.every": 2_000_000},
        _ACCELERATOR,
    ),
    "ant-hierarchy": Recipe(
        "a selector over those skills, frozen, finds waypoints under a sparse reward",
        _ANT | _HIERARCHY,
        {"steps": 1_500_000, "ppo.envs": 64, "ppo.rollout_steps": 8, "eval.every": 500_000},
        _ACCELERATOR | {"steps": 24_000_000, "ppo.rollout_steps": 8},
        needs=("skills", "ant-skills"),
    ),
}
