"""The Go1, and Gymnasium's tasks other than the Ant."""

from mcpjax.config.recipes.recipe import Recipe
from mcpjax.config.settings import Settings

_COMMON: Settings = {
    "policy.kind": "mlp",
    "policy.activation": "elu",
    "ppo.epochs": 3,
    "ppo.final_rate_fraction": 0.03,
    # As for the Ant: steady noise finds a fast gait, and less of it at the end stops the falls.
    "ppo.entropy_bonus": 0.005,
    "ppo.final_entropy_fraction": 0.0,
    "eval.episodes": 32,
}
_WIDER: Settings = {"policy.hidden": (128, 64), "policy.value_hidden": (128, 64)}
_GO1: Settings = _WIDER | {
    "policy.head_size": 32,
    "policy.initial_std": 0.4,
    "ppo.epochs": 2,
    "ppo.learning_rate": 1.2e-3,
    "ppo.gamma": 0.98,
    "ppo.gae_lambda": 0.9,
    "ppo.target_std": 0.22,
    "eval.episodes": 64,
}
_HALFCHEETAH: Settings = {
    "task.end_when_flipped": True,
    "policy.activation": "tanh",
    "ppo.learning_rate": 1.5e-3,
    "ppo.gamma": 0.98,
    "ppo.gae_lambda": 0.9,
    "ppo.target_std": 0.4,
}
_HOPPER: Settings = {
    "policy.initial_std": 0.3,
    "ppo.learning_rate": 3e-3,
    # A step is only 8 ms. With a lower gamma the Hopper dives, and with a higher one it dawdles.
    "ppo.gamma": 0.99,
    "ppo.gae_lambda": 0.985,
    "ppo.target_std": 0.15,
}
_WALKER: Settings = {
    "policy.activation": "tanh",
    "ppo.learning_rate": 2.5e-3,
    "ppo.gae_lambda": 0.97,
    "ppo.target_std": 0.3,
}
_HUMANOID: Settings = _WIDER | {
    # The other 303 entries would triple the networks' work.
    "policy.observes": ("position", "velocity"),
    "policy.initial_std": 0.25,
    "ppo.target_std": 0.15,
}
_SAC: Settings = {
    "task.name": "halfcheetah",
    "task.end_when_flipped": True,
    "learner": "sac",
    "steps": 1_000_000,
    "policy.kind": "mlp",
    "policy.activation": "relu",
    "policy.hidden": (128, 128),
    "policy.value_hidden": (128, 128),
    "sac.rollout_steps": 16,
    "sac.gradient_steps": 32,
    "sac.gamma": 0.98,
    "sac.tau": 0.01,
    "sac.tune_temperature": True,
    "normalize.warmup_steps": 10_000,
    "eval.every": 100_000,
}


def _recipe(
    task: str, summary: str, settings: Settings, millions: int, batch: tuple[int, int, int]
) -> dict[str, Recipe]:
    """`batch` is the environments, the steps of a rollout and the minibatches, for a CPU."""
    envs, steps, minibatches = batch
    common = _COMMON | settings | {"task.name": task, "ppo.rollout_steps": steps}
    cpu = {"steps": millions * 10**6, "ppo.envs": envs, "ppo.minibatches": minibatches}
    # As many updates, each of four times the samples.
    accelerator = {name: 4 * x for name, x in cpu.items()}
    presets = cpu | {"eval.every": 2_000_000}, accelerator | {"eval.every": 8_000_000}
    return {task: Recipe(summary, common, *presets)}


RECIPES = {
    **_recipe("go1-joystick", "a quadruped trots as a joystick tells it", _GO1, 18, (512, 32, 8)),
    **_recipe("halfcheetah", "Gymnasium's HalfCheetah-v5", _HALFCHEETAH, 10, (1024, 16, 8)),
    "halfcheetah-sac": Recipe("the same with SAC, in a million steps", _SAC),
    **_recipe("hopper", "Gymnasium's Hopper-v5", _HOPPER, 24, (256, 128, 8)),
    **_recipe("walker2d", "Gymnasium's Walker2d-v5", _WALKER, 16, (256, 64, 8)),
    **_recipe("humanoid", "Gymnasium's Humanoid-v5", _HUMANOID, 16, (256, 32, 4)),
}
