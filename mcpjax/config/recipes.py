"""Named, tuned starting points. Each has a preset for a CPU and one for an accelerator."""

from dataclasses import dataclass, field

from mcpjax.config.settings import Settings


@dataclass(frozen=True)
class Recipe:
    summary: str
    common: Settings
    cpu: Settings = field(default_factory=dict)
    accelerator: Settings = field(default_factory=dict)
    needs: tuple[str, str] | None = None
    """A setting that names a run, and the recipe that is trained first when it is not given."""

    def settings(self, preset: str) -> Settings:
        return self.common | (self.cpu if preset == "cpu" else self.accelerator)


_ANT: Settings = {
    "task.name": "ant",
    "task.integrator": "euler",
    "task.substeps": 7,
    "task.end_when_flipped": True,
    "policy.head_size": 32,
    "policy.initial_std": 0.4,
    "ppo.epochs": 2,
    "ppo.learning_rate": 2.5e-3,
    "ppo.gamma": 0.98,
    "ppo.gae_lambda": 0.8,
    "ppo.entropy_bonus": 0.02,
}
_ANT_CPU: Settings = {
    "steps": 5_000_000,
    "ppo.envs": 128,
    "ppo.rollout_steps": 32,
    "eval.every": 1_000_000,
}
_ANT_ACCELERATOR: Settings = {
    "steps": 12_000_000,
    # MJX runs the whole batch for as long as its slowest member, so the solver is capped.
    "task.solver_iterations": 6,
    "task.line_search_iterations": 8,
    "ppo.envs": 2048,
    "ppo.rollout_steps": 16,
    "ppo.epochs": 3,
    "ppo.minibatches": 16,
    "eval.every": 2_000_000,
}
_TRANSFER: Settings = {
    "task.heading_range": (270, 360),
    "ppo.epochs": 4,
    "ppo.entropy_bonus": 0.0,
    # A new gate learns best at a rate that would wreck a fine-tuned policy, so the KL sets it.
    "ppo.schedule": "adaptive",
    "ppo.learning_rate": 1e-3,
    "ppo.target_kl": 0.03,
}
_TRANSFER_CPU: Settings = {
    "steps": 1_000_000,
    "ppo.envs": 32,
    "ppo.rollout_steps": 16,
    "eval.every": 100_000,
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
_HIERARCHY: Settings = {
    "task.name": "ant-waypoints",
    "task.reward": "sparse",
    # An Ant that has strayed seldom meets its waypoint again, so short episodes teach more.
    "task.episode_steps": 300,
    "policy.kind": "mlp",
    "ppo.epochs": 4,
    "ppo.learning_rate": 5e-3,
}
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
_CAR_FINETUNE: Settings = {"steps": 1_000_000, "ppo.gamma": 0.999, "eval.every": 250_000}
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
    "ppo.envs": 2048,
    "ppo.rollout_steps": 32,
    "ppo.minibatches": 16,
    "eval.every": 4_000_000,
}
_POINT_INSTINCT: Settings = {
    "task.name": "point-goal",
    "safety.method": "instinct",
    "safety.trains": "instinct",
    "safety.instinct_penalty": 0.7,
    "safety.wanderers": 0.5,
    # The robot's inertia averages away noise that changes at every step.
    "safety.hold_steps": 5,
    "safety.cost_limit": 0.0,
    "policy.initial_std": 0.7,
    "ppo.epochs": 4,
    "ppo.learning_rate": 3e-3,
    "ppo.gamma": 0.98,
    "ppo.gae_lambda": 0.85,
}
_GUARDED: Settings = {"safety.method": "instinct", "safety.cost_limit": 5.0}
_PUSH: Settings = {
    "task.name": "point-push",
    "safety.penalty": 0.1,
    "ppo.epochs": 3,
    "ppo.gamma": 0.98,
    "ppo.gae_lambda": 0.9,
    "ppo.entropy_bonus": 0.01,
}
_EVOLUTION: Settings = {
    "steps": 400_000_000,
    "task.name": "navigation",
    "evolution.algorithm": "es",
    "evolution.mutation_std": 0.1,
    "evolution.learning_rate": 0.05,
    "evolution.half_life": 400,
    "safety.method": "instinct",
    "policy.kind": "mlp",
    "policy.squash": True,
    "policy.hidden": (16,),
    "policy.value_hidden": (4,),
    "policy.initial_std": 0.3,
    "ppo.envs": 100,
    "ppo.rollout_steps": 20,
    "ppo.epochs": 1,
    "ppo.minibatches": 1,
    "ppo.learning_rate": 0.1,
    "ppo.gamma": 0.5,
    "eval.every": 25_000_000,
}

RECIPES: dict[str, Recipe] = {
    "ant-mcp": Recipe(
        "a gate over 8 primitives walks the Ant in four headings",
        _ANT | {"policy.kind": "mcp"},
        _ANT_CPU,
        _ANT_ACCELERATOR,
    ),
    "ant-mlp": Recipe(
        "the same task with a plain network, as a baseline",
        _ANT | {"policy.kind": "mlp"},
        _ANT_CPU,
        _ANT_ACCELERATOR,
    ),
    "ant-mcp-270": Recipe(
        "primitives for transfer: ant-mcp on every heading from 0 to 270",
        _ANT | {"policy.kind": "mcp", "task.heading_range": (0, 270)},
        _ANT_CPU,
        _ANT_ACCELERATOR,
    ),
    "ant-transfer": Recipe(
        "a new gate over those primitives, frozen, learns the headings from 270 to 360",
        _ANT | {"policy.kind": "mcp"} | _TRANSFER,
        _TRANSFER_CPU,
        _ANT_ACCELERATOR | {"steps": 3_000_000, "eval.every": 1_000_000},
        needs=("primitives", "ant-mcp-270"),
    ),
    "ant-skills": Recipe(
        "16 skills, learnt with no reward, take the Ant in all directions",
        _ANT | _ANT_SKILLS,
        _ANT_CPU | {"steps": 4_000_000, "ppo.minibatches": 8},
        _ANT_ACCELERATOR,
    ),
    "ant-hierarchy": Recipe(
        "a selector over those skills, frozen, finds waypoints under a sparse reward",
        _ANT | _HIERARCHY,
        {"steps": 1_500_000, "ppo.envs": 64, "ppo.rollout_steps": 8, "eval.every": 500_000},
        _ANT_ACCELERATOR | {"steps": 24_000_000, "ppo.rollout_steps": 8},
        needs=("skills", "ant-skills"),
    ),
    "car-skills": Recipe(
        "10 skills, learnt with no reward, spread over Mountain Car's states",
        _CAR | _CAR_SKILLS | _CAR_PPO,
    ),
    "car-skills-sac": Recipe(
        "the same with SAC as the learner",
        _CAR | _CAR_SKILLS | _CAR_SAC,
    ),
    "car-finetune": Recipe(
        "the best of those skills goes on to learn the task's own reward",
        _CAR | _CAR_FINETUNE,
        needs=("init", "car-skills"),
    ),
    "point-goal": Recipe(
        "the Point robot drives to goals, and takes no notice of hazards",
        _POINT | {"task.name": "point-goal", "safety.cost_limit": 1000.0},
        _POINT_CPU | {"steps": 1_000_000},
        _POINT_ACCELERATOR,
    ),
    "point-instinct": Recipe(
        "an instinct learns to keep that policy, frozen, out of the hazards",
        _POINT | _POINT_INSTINCT,
        _POINT_CPU | {"steps": 10_000_000, "ppo.rollout_steps": 80, "eval.every": 2_000_000},
        _POINT_ACCELERATOR | {"steps": 40_000_000, "ppo.rollout_steps": 80},
        needs=("init", "point-goal"),
    ),
    "point-buttons": Recipe(
        "a new policy learns to press buttons under that instinct, frozen",
        _POINT | _GUARDED | {"task.name": "point-buttons", "safety.penalty": 10.0},
        _POINT_CPU,
        _POINT_ACCELERATOR,
        needs=("instinct", "point-instinct"),
    ),
    "point-push": Recipe(
        "the same for pushing a box, beyond a field of hazards",
        _POINT | _GUARDED | _PUSH,
        _POINT_CPU | {"steps": 6_000_000, "eval.every": 1_000_000},
        _POINT_ACCELERATOR,
        needs=("instinct", "point-instinct"),
    ),
    "nav-evolution": Recipe(
        "a policy and its instinct evolve to learn any of four goals safely, in one update",
        _EVOLUTION,
    ),
}
