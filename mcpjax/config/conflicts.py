"""Settings that are each sound, but contradict those of another section."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING

from mcpjax.config.phases import layer_names, trained_layers
from mcpjax.errors import BatchMisfit, NotImported, UsageError, unknown

if TYPE_CHECKING:
    from mcpjax.config.schema import Config

_NOT_FOR_EVOLUTION = (
    *("primitives", "skills", "init", "instinct"),
    *("trains", "objective", "visit_bonus", "teacher"),
)


def check_conflicts(config: Config) -> None:
    check_engine(config)
    _check_safety(config)
    if "instinct" in trained_layers(config):
        _check_hold(config)
    _check_budget(config)
    _check_method(config)
    _check_learners(config)
    _check_teacher(config)


def require_imported(key: str, name: str, known: Collection[str]) -> None:
    if name not in known:
        error = unknown(key, name, known) if known else f"There is no {key} called '{name}'."
        raise NotImported(f"{error} If it is your own, import it first, or give --import FILE.")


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
    if not config.evolves:
        return
    rivals = {key: getattr(config, key) for key in _NOT_FOR_EVOLUTION}
    rivals |= {"discovery.objective": config.discovers, "learner sac": config.learner == "sac"}
    rivals["imitation.script"] = config.imitation.script
    rivals["safety.method lagrangian"] = safety.method == "lagrangian"
    rivals |= {"safety.penalty": safety.penalty, "safety.trains": safety.trains != "policy"}
    if rival := _first(rivals):
        raise UsageError(f"Give either {chosen} or {rival}, and not both.")
    if not task.goal_count:
        raise UsageError(
            f"Evolution needs a task with numbered goals, such as navigation, not {task.name}."
        )


def _check_hold(config: Config) -> None:
    ppo, hold = config.ppo, config.safety.hold_steps
    steps, name = config.steps_per_update // config.sizes.envs, "ppo.rollout_steps"
    if steps % hold or ppo.envs * steps // hold % ppo.minibatches:
        name += " x skill_steps" if "selector" in trained_layers(config) else ""
        raise BatchMisfit(
            f"safety.hold_steps ({hold}) must divide {name} ({steps}), and "
            f"ppo.minibatches ({ppo.minibatches}) the decisions that are left. A hold of 1 does."
        )


def _check_budget(config: Config) -> None:
    if config.evolves and config.steps < config.steps_per_update:
        raise BatchMisfit(
            f"steps ({config.steps}) is less than one generation. Raise steps to at least "
            f"{config.steps_per_update}, or lower evolution.population or ppo.envs."
        )
    if config.steps < config.steps_per_update:
        name, learner = config.learner_name, config.sizes
        factors = {f"{name}.envs": learner.envs, f"{name}.rollout_steps": learner.rollout_steps}
        factors |= (
            {"skill_steps": config.skill_steps} if "selector" in trained_layers(config) else {}
        )
        raise BatchMisfit(
            f"steps ({config.steps}) is less than one update of {' x '.join(factors)} "
            f"({' x '.join(map(str, factors.values()))}). Raise steps to at least "
            f"{config.steps_per_update}, or lower those."
        )
    if config.steps <= config.warm_up_steps:
        raise BatchMisfit(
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
    if config.skills and config.policy.kind != "mlp":
        raise UsageError(
            f"A selector is a plain network, and policy.kind is {config.policy.kind}. "
            "Start from a recipe such as ant-hierarchy, or give --policy.kind mlp."
        )
    if config.discovers and config.discovery.dimensions and config.discovery.objective != "metra":
        raise UsageError(
            f"discovery.objective {config.discovery.objective} is for numbered skills. Give "
            "--discovery.objective metra, or leave discovery.dimensions out."
        )


def _check_learners(config: Config) -> None:
    trained, top = trained_layers(config), layer_names(config)[0]
    if config.normalize.warmup_steps and top not in trained:
        raise UsageError(
            f"A warm-up starts the statistics of the {top}, which does not train here. "
            "Give --normalize.warmup-steps 0."
        )
    if "primitives" in trained.get("policy", ()) and config.policy.explore == "weights":
        raise UsageError(
            "With policy.explore weights no gradient reaches the primitives, so they cannot train. "
            "Give --policy.explore actions."
        )
    rivals: dict[str, object] = {"skills": config.skills, "primitives": config.primitives}
    rivals[f"policy.kind {config.policy.kind}"] = config.policy.kind != "mlp"
    rivals["an instinct that trains"] = "instinct" in trained
    if config.learner_name == "sac" and (rival := _first(rivals)):
        raise UsageError(
            f"SAC trains one plain policy, of policy.kind mlp, and this run has {rival}. "
            "Give --learner ppo."
        )


def _check_teacher(config: Config) -> None:
    imitation, top = config.imitation, layer_names(config)[0]
    teacher = _first({"teacher": config.teacher, "imitation.script": imitation.script})
    use = _first({"imitation.steps": imitation.steps, "imitation.starts": imitation.starts})
    if config.teacher and imitation.script:
        raise UsageError("Give either teacher or imitation.script, and not both.")
    taught = config.discovers and config.discovery.objective == "teacher"
    if taught and not (imitation.script and imitation.steps >= config.steps):
        raise UsageError(
            "discovery.objective teacher learns by imitation alone. Give --imitation.script NAME, "
            f"and --imitation.steps of at least the run's {config.steps}."
        )
    if use and not teacher:
        raise UsageError(f"{use} needs a teacher: give --teacher RUN or --imitation.script NAME.")
    if teacher and not use:
        raise UsageError(
            f"{teacher} has no use yet. Give --imitation.steps N to imitate it, --imitation.starts "
            "SHARE to start along its episodes, or both."
        )
    if imitation.horizon > config.task.episode_steps:
        raise UsageError(
            f"imitation.horizon ({imitation.horizon}) is past the end of an episode, at "
            f"task.episode_steps ({config.task.episode_steps})."
        )
    rivals: dict[str, object] = {"a selector": config.skills, "SAC": config.learner_name == "sac"}
    rivals["skills of another objective"] = config.discovers and not taught
    rivals["policy.squash"] = config.policy.squash
    rivals["policy.explore weights"] = config.policy.explore == "weights"
    rivals["other layers that train"] = list(trained_layers(config)) != [top]
    if imitation.steps and (rival := _first(rivals)):
        raise UsageError(
            f"imitation.steps is for a policy that gives actions, and learns alone with PPO. This "
            f"run has {rival}. It can use imitation.starts."
        )


def _first(given: Mapping[str, object]) -> str:
    return next((name for name, value in given.items() if value), "")
