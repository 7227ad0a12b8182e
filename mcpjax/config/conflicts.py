"""Settings that are each sound, but contradict those of another section."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from mcpjax.errors import UsageError

if TYPE_CHECKING:
    from mcpjax.config.schema import Config


def check_conflicts(config: Config) -> None:
    check_engine(config)
    _check_safety(config)
    if config.safety.trains != "policy":
        _check_hold(config)
    _check_budget(config)
    _check_method(config)


def check_engine(config: Config) -> None:
    if config.engine not in ("auto", config.physics):
        raise UsageError(
            f"{config.task.name} steps itself on the {config.physics} engine, and cannot use "
            f"{config.engine}. Leave the engine out."
        )


def _check_safety(config: Config) -> None:
    safety, task = config.safety, config.task
    asked = {
        "evolution.algorithm": config.evolves,
        "instinct": config.instinct,
        f"safety.method {safety.method}": safety.method != "penalty",
        "safety.penalty": safety.penalty,
    }
    if task.has_cost and config.normalize.warmup_steps:
        raise UsageError(
            f"Nothing would keep a warm-up out of the hazards of {task.name}, or count its cost. "
            "Give --normalize.warmup-steps 0."
        )
    if not (chosen := _first(asked)):
        return
    if not task.has_cost:
        raise UsageError(
            f"{chosen} needs a task with hazards, such as point-goal or navigation, and "
            f"{task.name} has none. A task of your own needs a method called cost."
        )
    rivals: dict[str, object] = {"discovery.objective": config.discovers}
    if chosen != "safety.penalty":
        rivals |= {"primitives": config.primitives, "skills": config.skills}
    if config.evolves:
        rivals |= {"init": config.init, "instinct": config.instinct}
        rivals["safety.method lagrangian"] = safety.method == "lagrangian"
        rivals |= {"safety.penalty": safety.penalty, "safety.trains": safety.trains != "policy"}
    if rival := _first(rivals):
        raise UsageError(f"Give either {chosen} or {rival}, and not both.")
    if config.evolves and not task.goal_count:
        raise UsageError(
            f"Evolution needs a task with numbered goals, such as navigation, not {task.name}."
        )


def _check_hold(config: Config) -> None:
    ppo, hold = config.ppo, config.safety.hold_steps
    if ppo.rollout_steps % hold or ppo.batch_size // hold % ppo.minibatches:
        raise UsageError(
            f"safety.hold_steps ({hold}) must divide ppo.rollout_steps ({ppo.rollout_steps}), and "
            f"ppo.minibatches ({ppo.minibatches}) the decisions that are left. A hold of 1 does."
        )


def _check_budget(config: Config) -> None:
    if config.evolves and config.steps < config.steps_per_update:
        raise UsageError(
            f"steps ({config.steps}) is less than one generation. Raise steps to at least "
            f"{config.steps_per_update}, or lower evolution.population or ppo.envs."
        )
    if config.steps < config.steps_per_update:
        name, learner = config.learner_name, config.learner
        factors = {f"{name}.envs": learner.envs, f"{name}.rollout_steps": learner.rollout_steps}
        factors |= {"skill_steps": config.skill_steps} if config.skills else {}
        raise UsageError(
            f"steps ({config.steps}) is less than one update of {' x '.join(factors)} "
            f"({' x '.join(map(str, factors.values()))}). Raise steps to at least "
            f"{config.steps_per_update}, or lower those."
        )
    if config.steps <= config.warm_up_steps:
        raise UsageError(
            f"normalize.warmup_steps ({config.warm_up_steps} in whole rollouts) leaves none of "
            f"the {config.steps} steps for training. Lower it, or raise steps."
        )


def _check_method(config: Config) -> None:
    if config.primitives and (config.skills or config.discovers):
        rival = "skills" if config.skills else "discovery.objective"
        raise UsageError(f"Give either primitives or {rival}, and not both.")
    needs_gate = {"primitives": config.primitives, "log.gates_every": config.log.gates_every}
    for key, given in needs_gate.items():
        if given and config.policy.kind != "mcp":
            raise UsageError(
                f"{key} needs a gate, and policy.kind is {config.policy.kind}. "
                "Start from an MCP recipe, such as ant-transfer, or give --policy.kind mcp."
            )
    if (config.skills or config.discovers) and config.policy.kind != "mlp":
        what, recipe = ("A selector", "hierarchy") if config.skills else ("A skill", "skills")
        raise UsageError(
            f"{what} is a plain network, and policy.kind is {config.policy.kind}. "
            f"Start from a recipe such as ant-{recipe}, or give --policy.kind mlp."
        )


def _first(given: Mapping[str, object]) -> str:
    return next((name for name, value in given.items() if value), "")
