"""The settings of a new run that follow from its method, and from the runs that it starts from."""

import dataclasses

from mcpjax.config.schema import Config
from mcpjax.config.settings import Settings, apply, settings_of
from mcpjax.errors import UsageError
from mcpjax.storage.sources import Part, Parts

_NETWORK = ("kind", "hidden", "primitives", "head_size", "value_hidden", "activation")
_TAKEN_FROM_INIT = (
    *(f"policy.{name}" for name in (*_NETWORK, "single_log_std", "squash")),
    *(f"normalize.{name}" for name in ("observations", "frames")),
)
_TAKEN_BY_EVOLUTION: Settings = {
    # A member is its weights alone, and statistics would move under it after its one update.
    "normalize.observations": False,
    "normalize.rewards": False,
    "normalize.frames": 1,
    "policy.kind": "mlp",
}


def fitted(config: Config, explicit: Settings, parts: Parts) -> Config:
    """`config` with what follows put in. It is an error if the user asked for something else."""
    if parts.instinct:
        config = _fit_instinct(config, explicit, parts.instinct)
    elif config.has_instinct and config.safety.trains == "policy" and not config.evolves:
        raise UsageError(
            "safety.method instinct needs one: give --instinct RUN, such as "
            "pretrained:point-instinct, or --safety.trains both to learn one beside the policy."
        )
    if config.safety.trains == "instinct" and not parts.init:
        raise UsageError(
            "safety.trains instinct needs a policy to guard: give --init RUN, or "
            "--safety.trains both to learn one beside the instinct."
        )
    if config.evolves:
        config = _take(config, explicit, _TAKEN_BY_EVOLUTION, "evolution")
    if parts.init:
        config = _fit_init(config, explicit, parts.init)
    if parts.primitives:
        config = _fit_primitives(config, explicit, parts.primitives)
    elif config.policy.explore == "weights":
        raise UsageError("policy.explore weights needs frozen primitives: give --primitives.")
    if parts.skills:
        config = _fit_skills(config, explicit, parts.skills)
    if config.learner_name == "sac":
        if parts.init and not config.policy.squash:
            raise UsageError(
                f"SAC cannot go on from {parts.init.name}, whose policy has no squash."
            )
        config = _take(config, explicit, {"policy.squash": True}, "SAC")
    if config.discovers:
        endless = settings_of(dataclasses.replace(config, task=config.task.endless()))
        config = _take(config, explicit, endless, "skill discovery")
    return config


def _fit_instinct(config: Config, explicit: Settings, part: Part) -> Config:
    source = part.folder.config()
    if source.evolves or not source.has_instinct:
        problem = "was evolved for its own policy" if source.evolves else "has no instinct"
        raise UsageError(
            f"--instinct {part.name} {problem}. Give a run of point-instinct, such as "
            "pretrained:point-instinct."
        )
    return _take(config, explicit, {"safety.method": "instinct"}, "--instinct")


def _fit_init(config: Config, explicit: Settings, part: Part) -> Config:
    source = part.folder.config()
    if source.evolves:
        raise UsageError(f"--init {part.name} holds a policy for each goal, and not one to train.")
    if source.has_instinct and not config.instinct:
        raise UsageError(
            f"--init {part.name} is a policy that relies on its instinct. "
            f"Add --instinct {part.name}, or give another instinct."
        )
    if source.policy.kind != config.policy.kind:
        kind = source.policy.kind
        raise UsageError(
            f"--init {part.name} holds an {kind} policy, and this run trains an "
            f"{config.policy.kind}. Give --policy.kind {kind}, or start from an {kind} recipe."
        )
    if source.primitives and not config.primitives:
        raise UsageError(
            f"--init {part.name} is a gate over frozen primitives. To train that gate further, "
            f"add --primitives {part.name}. To fine-tune primitives, give the run they came from."
        )
    if source.skills and not config.skills:
        raise UsageError(
            f"--init {part.name} is a selector over frozen skills. To train that selector further, "
            f"add --skills {part.name}. To fine-tune a skill, give the run that it came from."
        )
    if (config.skills and not source.skills) or (config.discovers and not source.discovers):
        needed = "a selector" if config.skills else "skills"
        raise UsageError(f"This run trains {needed}, and --init {part.name} holds another policy.")
    theirs = settings_of(source)
    taken = (*_TAKEN_FROM_INIT, *(["discovery.skills"] if config.discovers else []))
    return _take(config, explicit, {key: theirs[key] for key in taken}, _origin(part))


def _fit_skills(config: Config, explicit: Settings, part: Part) -> Config:
    source = part.folder.config()
    if not (source.discovers or source.skills):
        raise UsageError(
            f"--skills {part.name} has no skills. Give a run of skill discovery, such as "
            "pretrained:ant-skills, or leave --skills out to train some first."
        )
    needed = {"normalize.frames": source.normalize.frames, "policy.squash": False}
    return _take(config, explicit, needed, _origin(part))


def _fit_primitives(config: Config, explicit: Settings, parts: tuple[Part, ...]) -> Config:
    sources = [part.folder.config() for part in parts]
    for part, source in zip(parts, sources, strict=True):
        if source.discovers or source.skills:
            raise UsageError(f"--primitives {part.name} holds skills. Give it as --skills instead.")
        if source.has_instinct or source.evolves:
            raise UsageError(
                f"--primitives {part.name} was evolved, or has an instinct that a gate would "
                "drop. Give a run of a plain policy."
            )
        if source.policy.squash:
            raise UsageError(
                f"--primitives {part.name} has policy.squash, so its actions are not Gaussian "
                "and cannot be composed. Give a run without it."
            )
    count = sum(s.policy.primitives if s.policy.kind == "mcp" else 1 for s in sources)
    if count == 1:
        raise UsageError(
            f"--primitives {parts[0].name} gives one primitive, so a gate has nothing to mix. "
            "Give an MCP run, or two or more MLP runs. To fine-tune it, use --init."
        )
    frames = {source.normalize.frames for source in sources}
    if len(frames) > 1:
        raise UsageError(
            f"The runs given as --primitives stack {' and '.join(map(str, sorted(frames)))} "
            "frames. Give runs that have the same normalize.frames."
        )
    if "policy.single_log_std" not in explicit and not config.init:
        # Variances that never set the exploration are not fit to set it now.
        single = any(source.policy.single_log_std for source in sources)
        config = apply(config, {"policy.single_log_std": single})
    needed = {"policy.primitives": count, "normalize.frames": frames.pop()}
    return _take(config, explicit, needed, _origin(parts[0]))


def _origin(part: Part) -> str:
    return f"starting from {part.name}"


def _take(config: Config, explicit: Settings, needed: Settings, reason: str) -> Config:
    asked = settings_of(config)
    for key, value in needed.items():
        if key in explicit and asked[key] != value:
            raise UsageError(f"{key} is {asked[key]}, and {reason} needs {value}. Leave {key} out.")
    return apply(config, needed)
