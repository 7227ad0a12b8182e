"""The settings of a new run that follow from its method, and from the runs that it starts from."""

import dataclasses

from mcpjax.config.conflicts import require_imported
from mcpjax.config.phases import PARTS, layer_names, trained_layers
from mcpjax.config.schema import Config
from mcpjax.config.settings import Settings, apply, settings_of
from mcpjax.errors import UsageError
from mcpjax.extensions import OBJECTIVES
from mcpjax.storage.folder import RunFolder
from mcpjax.storage.sources import Source, Sources

_NETWORK = ("kind", "hidden", "primitives", "head_size", "value_hidden", "activation")
_TAKEN_FROM_INIT = (
    *(f"policy.{name}" for name in (*_NETWORK, "single_log_std", "squash", "observes")),
    "policy.new_primitive",
    *(f"normalize.{name}" for name in ("observations", "frames")),
)
_TAKEN_BY_EVOLUTION: Settings = {
    # A member is its weights alone, and statistics would move under it after its one update.
    "normalize.observations": False,
    "normalize.rewards": False,
    "normalize.frames": 1,
    "policy.kind": "mlp",
}


def with_stack_of_init(config: Config, explicit: Settings) -> Config:
    """A policy that stays frozen is the one of `init`, with the skills or primitives under it."""
    if not config.init or layer_names(config)[0] in trained_layers(config):
        return config
    theirs = RunFolder.open(config.init).config()
    if theirs.evolves or (config.discovers and not theirs.discovers):
        return config
    taken = ["policy.kind", "policy.explore", *(["skill_steps"] if theirs.skills else [])]
    if config.discovers:
        taken += [key for key in settings_of(theirs) if key.startswith("discovery.")]
    needed = {key: settings_of(theirs)[key] for key in taken}
    for key in ("skills", "primitives"):
        if getattr(theirs, key) and not getattr(config, key):
            needed[key] = config.init
    config = _take(config, explicit, needed, f"the frozen policy of {config.init}")
    config.check()
    return config


def with_skills_of_instinct(config: Config, explicit: Settings, planned: Source | None) -> Config:
    """An instinct that guards skills brings them with it."""
    if not config.instinct:
        return config
    theirs = Source.open(config.instinct, planned=planned).config()
    needed: Settings = {"safety.guards": theirs.safety.guards}
    if theirs.has_instinct and theirs.safety.guards == "skill" and not config.skills:
        needed["skills"] = config.instinct
    config = _take(config, explicit, needed, f"the instinct of {config.instinct}")
    config.check()
    return config


def resolve(config: Config, explicit: Settings, sources: Sources) -> Config:
    """`config` with what follows put in. It is an error if the user asked for something else."""
    if config.objective:
        require_imported("objective", config.objective, OBJECTIVES)
    trained, top = trained_layers(config), layer_names(config)[0]
    if sources.instinct:
        _check_instinct(sources.instinct)
    elif config.has_instinct and "instinct" not in trained and not config.evolves:
        raise UsageError(
            "safety.method instinct needs one: give --instinct RUN, such as "
            "pretrained:point-instinct, or --safety.trains both to learn one beside the policy."
        )
    # An instinct that meets only random proposals has no use for a trained policy.
    alone = list(trained) == ["instinct"] and config.safety.wanderers == 1
    if config.safety.trains == "instinct" and not (config.trains or sources.init or alone):
        raise UsageError(
            "safety.trains instinct needs a policy to guard: give --init RUN, or "
            "--safety.trains both to learn one beside the instinct."
        )
    new_parts = ("gate",) if config.primitives else PARTS
    untrained = set(new_parts) - set(trained.get(top) or new_parts)
    if (top not in trained or untrained) and not (sources.init or alone):
        raise UsageError(
            f"trains leaves out the {min(untrained, default=top)}, which would stay untrained. "
            "Name that too, or give --init RUN to take it from."
        )
    if config.evolves:
        config = _take(config, explicit, _TAKEN_BY_EVOLUTION, "evolution")
    if sources.init:
        config = _fit_init(config, explicit, sources.init)
    if sources.primitives:
        config = _fit_primitives(config, explicit, sources.primitives)
    elif config.policy.explore == "weights":
        raise UsageError("policy.explore weights needs frozen primitives: give --primitives.")
    if sources.skills:
        config = _fit_skills(config, explicit, sources.skills)
    steerable = config.skills and config.discovery.dimensions
    if config.has_instinct and config.safety.guards == "skill" and not steerable:
        raise UsageError(
            "safety.guards skill needs a selector over continuous skills. Give --skills RUN, "
            "with a run that has discovery.dimensions, or --safety.guards action."
        )
    if config.learner_name == "sac":
        if sources.init and not config.policy.squash:
            raise UsageError(
                f"SAC cannot go on from {sources.init.name}, whose policy has no squash."
            )
        config = _take(config, explicit, {"policy.squash": True}, "SAC")
    if config.discovers:
        endless = settings_of(dataclasses.replace(config, task=config.task.endless()))
        config = _take(config, explicit, endless, "skill discovery")
    if config.discovers and config.discovery.objective == "teacher":
        # No score says which of its policies is the most faithful, and the last one is.
        config = _take(config, explicit, {"eval.every": 0}, "discovery.objective teacher")
    return config


def _check_instinct(source: Source) -> None:
    theirs = source.config()
    if theirs.evolves or not theirs.has_instinct:
        problem = "was evolved for its own policy" if theirs.evolves else "has no instinct"
        raise UsageError(
            f"--instinct {source.name} {problem}. Give a run of point-instinct, such as "
            "pretrained:point-instinct."
        )


def _check_keeps_instinct(config: Config, key: str, source: Source) -> None:
    if source.config().has_instinct and not config.has_instinct:
        raise UsageError(
            f"--{key} {source.name} is a policy that relies on its instinct. "
            f"Add --instinct {source.name}, or give another instinct."
        )


def _fit_init(config: Config, explicit: Settings, source: Source) -> Config:
    theirs = source.config()
    if theirs.evolves:
        raise UsageError(
            f"--init {source.name} holds a policy for each goal, and not one to train."
        )
    _check_keeps_instinct(config, "init", source)
    if theirs.policy.kind != config.policy.kind:
        kind = theirs.policy.kind
        raise UsageError(
            f"--init {source.name} holds an {kind} policy, and this run trains an "
            f"{config.policy.kind}. Give --policy.kind {kind}, or start from an {kind} recipe."
        )
    if theirs.primitives and not config.primitives:
        raise UsageError(
            f"--init {source.name} is a gate over frozen primitives. To train that gate further, "
            f"add --primitives {source.name}. To fine-tune primitives, give the run they came from."
        )
    if theirs.skills and not config.skills:
        raise UsageError(
            f"--init {source.name} is a selector over frozen skills. To train that selector "
            f"further, add --skills {source.name}. To fine-tune a skill, give its own run."
        )
    if (config.skills and not theirs.skills) or (config.discovers and not theirs.discovers):
        what = "a selector" if config.skills else "skills"
        raise UsageError(f"This run trains {what}, and --init {source.name} holds another policy.")
    skills = ("discovery.skills", "discovery.dimensions") if config.discovers else ()
    needed = {key: settings_of(theirs)[key] for key in (*_TAKEN_FROM_INIT, *skills)}
    # Only a network that goes on learning can adapt to another clip.
    if "normalize.clip" not in explicit or layer_names(config)[0] not in trained_layers(config):
        needed["normalize.clip"] = theirs.normalize.clip
    return _take(config, explicit, needed, _origin(source))


def _fit_skills(config: Config, explicit: Settings, source: Source) -> Config:
    theirs = source.config()
    if not (theirs.discovers or theirs.skills):
        raise UsageError(
            f"--skills {source.name} has no skills. Give a run of skill discovery, such as "
            "pretrained:ant-skills, or leave --skills out to train some first."
        )
    _check_keeps_instinct(config, "skills", source)
    needed = {"normalize.frames": theirs.normalize.frames, "policy.squash": False}
    needed["discovery.dimensions"] = theirs.discovery.dimensions
    return _take(config, explicit, needed, _origin(source))


def _fit_primitives(config: Config, explicit: Settings, sources: tuple[Source, ...]) -> Config:
    configs = [source.config() for source in sources]
    for source, theirs in zip(sources, configs, strict=True):
        if theirs.skills or theirs.evolves:
            raise UsageError(
                f"--primitives {source.name} holds a selector or was evolved. Give a run of a "
                "plain policy, or of skills."
            )
        _check_keeps_instinct(config, "primitives", source)
        if theirs.policy.squash:
            raise UsageError(
                f"--primitives {source.name} has policy.squash, so its actions are not Gaussian "
                "and cannot be composed. Give a run without it."
            )
    count = sum(map(_primitives_of, configs))
    if count == 1:
        raise UsageError(
            f"--primitives {sources[0].name} gives one primitive, so a gate has nothing to mix. "
            "Give an MCP run, or two or more MLP runs. To fine-tune it, use --init."
        )
    frames = {theirs.normalize.frames for theirs in configs}
    if len(frames) > 1:
        raise UsageError(
            f"The runs given as --primitives stack {' and '.join(map(str, sorted(frames)))} "
            "frames. Give runs that have the same normalize.frames."
        )
    if "policy.single_log_std" not in explicit and not config.init:
        # Variances that never set the exploration are not fit to set it now.
        single = any(theirs.policy.single_log_std for theirs in configs)
        config = apply(config, {"policy.single_log_std": single})
    needed = {"policy.primitives": count, "normalize.frames": frames.pop()}
    return _take(config, explicit, needed, _origin(sources[0]))


def _primitives_of(config: Config) -> int:
    if config.policy.kind == "mcp":
        return config.policy.primitives
    return config.discovery.skills if config.discovers else 1


def _origin(source: Source) -> str:
    return f"starting from {source.name}"


def _take(config: Config, explicit: Settings, needed: Settings, reason: str) -> Config:
    asked = settings_of(config)
    for key, value in needed.items():
        if key in explicit and asked[key] != value:
            raise UsageError(f"{key} is {asked[key]}, and {reason} needs {value}. Leave {key} out.")
    return apply(config, needed)
