"""The stack of layers that a run trains, and the arrays that it takes from other runs."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from mcpjax.agents.agent import AdaptedAgent, Agent
from mcpjax.agents.instinct import Instinct, guarded_spaces
from mcpjax.agents.layer import Layer
from mcpjax.agents.policy import Policy, Transfer
from mcpjax.agents.selector import Selector
from mcpjax.agents.spec import frozen
from mcpjax.config.phases import layer_names, trained_layers
from mcpjax.config.schema import Config
from mcpjax.errors import UsageError
from mcpjax.evaluation.fit import check_fit
from mcpjax.learners.ppo import RETURNS
from mcpjax.networks.module import Weights, under
from mcpjax.networks.normalization import OBSERVATIONS, RunningStats, stored_stats
from mcpjax.runner.best_skill import best_skill, check_can_be_fixed, with_skill_fixed
from mcpjax.spaces import Skills, Spaces
from mcpjax.storage.folder import RunFolder
from mcpjax.storage.policies import StoredPolicy, load_agent, load_policy
from mcpjax.storage.sources import Source, Sources, origin_of
from mcpjax.teachers.advice import Advice, from_run, from_script

FIXED_GOAL_VARIANCE = 1e-6
_OF_ANOTHER_REWARD = ("instinct/", "objective/", "penalty", "visits")
"""What `init` does not hand on."""


class StartingPoint(NamedTuple):
    agent: Agent
    given: Weights
    steps: dict[str, int]
    """Of each source's policy, by its name."""
    skill: int | None = None
    """The one that is fine-tuned, if any."""
    advice: Advice | None = None


def starting_point(
    config: Config,
    spaces: Spaces,
    sources: Sources,
    say: Callable[[str], None] | None = None,
    resumed: RunFolder | None = None,
    planned: Mapping[str, StoredPolicy] | None = None,
) -> StartingPoint:
    """`planned` stand in for sources that have yet to train. With them, it is only a check."""
    stored = {
        source.name: (planned or {}).get(source.name) or load_policy(source.folder, "best")
        for _, source in sources.by_path()
    }
    borrowed, given = list[Policy](), Weights()
    for source in [sources.skills] if sources.skills else sources.primitives:
        for layer, own in _lent_by(source, stored[source.name], spaces):
            borrowed.append(frozen(layer, len(borrowed), layer.follows_goal))
            given |= borrowed[-1].stored({name: own[name] for name in layer.shapes})
    earlier = stored[sources.init.name].agent if sources.init else None
    if resumed and any(resumed.policies.glob("*.npz")):
        earlier = load_agent(resumed)
    layers = _layers(config, spaces, borrowed, earlier)
    if sources.instinct:
        lender = stored[sources.instinct.name]
        instinct = _instinct(sources.instinct, lender.agent, spaces)
        if instinct.skills and "instinct" not in trained_layers(config):
            _check_same_skills(sources.instinct, lender, given)
        given |= instinct.stored(instinct.own(lender.params))
    elif config.has_instinct:
        guarded = borrowed[0].skills if config.safety.guards == "skill" else None
        instinct = Instinct.new(config.policy, config.normalize, spaces, config.evolves, guarded)
    if config.has_instinct:
        layers.insert(layer_names(config).index("instinct"), instinct)
    agent, skill = Agent(spaces.without_goal() if config.evolves else spaces, layers), None
    if sources.init:
        theirs, params = _initial(config, sources.init, stored[sources.init.name], agent)
        if theirs.skills and not agent.skills:
            check_can_be_fixed(sources.init.name, theirs)
            skill = 0
            if planned is None and not (resumed and resumed.checkpoint_steps()):
                skill, score = best_skill(config, theirs, params)
                (say or print)(
                    f"Fine-tuning skill {skill}, the best for this task, with a return of "
                    f"{score:,.1f}."
                )
            params = with_skill_fixed(theirs, params, skill, agent.top)
        _check_shapes(sources.init, params, agent)
        given = params | given
    # A layer that learns measures the scale of its rewards anew, since they may be other rewards.
    learning = [layer for layer in agent.layers if layer.name in trained_layers(config)]
    scales = {
        k for x in learning for k in x.stored(under(RETURNS, dict.fromkeys(RunningStats._fields)))
    }
    given = {name: x for name, x in given.items() if name not in scales}
    steps = {name: policy.step for name, policy in stored.items()}
    advice = from_script(config, spaces)
    if sources.teacher:
        teacher = stored[sources.teacher.name]
        advice = from_run(sources.teacher.name, teacher.agent, teacher.params, spaces)
        _check_source(sources.teacher.name, "networks", teacher.agent.spaces, spaces)
    agent = AdaptedAgent(spaces, agent) if config.evolves else agent
    return StartingPoint(agent, given, steps, skill, advice)


def with_weights_of(folder: RunFolder, start: StartingPoint) -> tuple[StartingPoint, int]:
    """With the latest arrays of that run, and the steps that went into them.

    The scale of the returns is measured anew, since the reward may be another.
    """
    stored = load_policy(folder, "latest" if (folder.policies / "latest.npz").exists() else "best")
    for name, shape in start.agent.shapes.items():
        if name not in stored.params or stored.params[name].shape != shape:
            raise UsageError(
                f"The weights in {folder.path} have no {name} of shape {shape}, so they cannot be "
                "kept. Give --restart to start afresh."
            )
    kept = {k: x for k, x in stored.params.items() if RETURNS not in k.split("/")}
    before = (folder.manifest().get("weights") or {}).get("steps", 0)
    return start._replace(given=start.given | kept), before + stored.step


def origins(sources: Sources, start: StartingPoint) -> list[dict[str, Any]]:
    """For run.json: where each source came from, and the simulator steps that went into it."""
    found: list[dict[str, Any]] = []
    for path, source in sources.by_path():
        steps = source.folder.earlier_steps() + start.steps[source.name]
        found.append({"path": path, **origin_of(source.name), "steps": steps})
    if start.skill is not None:
        found[0]["skill"] = start.skill
    return found


def blank_arrays(agent: Agent) -> Weights:
    """Zeros, where only the shapes and types matter."""
    kinds = {name: np.uint32 if name.endswith("/samples") else np.float32 for name in agent.shapes}
    return {name: np.zeros(shape, kinds[name]) for name, shape in agent.shapes.items()}  # type: ignore[misc]


def _layers(
    config: Config, spaces: Spaces, borrowed: list[Policy], earlier: Agent | None
) -> list[Layer]:
    """All but an instinct. `earlier` is the agent that this one goes on from."""
    common: dict[str, Any] = {"policy": config.policy, "normalize": config.normalize}
    spaces = _observed(config, spaces, borrowed)
    if config.skills:
        assert borrowed[0].skills
        selector = Selector(
            **common, spaces=spaces, skills=borrowed[0].skills, hold=config.skill_steps
        )
        return [selector, borrowed[0]]
    if borrowed:
        return [Transfer(**common, spaces=spaces, sources=tuple(borrowed))]
    if not config.discovers:
        return [Policy(**common, spaces=spaces.without_goal() if config.evolves else spaces)]
    # Skills have no use for a goal, and get none under a selector. Those of format 1 saw it.
    sees = spaces if earlier and earlier.top.spaces.is_goal.any() else spaces.without_goal()
    skills = Skills(config.discovery.skills, config.discovery.dimensions)
    return [Policy(**common, spaces=sees, skills=skills)]


def _observed(config: Config, spaces: Spaces, borrowed: list[Policy]) -> Spaces:
    if not (wanted := set(config.policy.observes)):
        return spaces
    names = [group.name for group in spaces.groups]
    if missing := sorted(wanted - set(names)):
        raise UsageError(
            f"policy.observes names '{missing[0]}', and the task's observation has "
            f"{', '.join(names)}."
        )
    needed = {group.name for x in borrowed for group in x.spaces.groups if not group.goal}
    if config.primitives and (missing := sorted(needed - wanted)):
        raise UsageError(f"policy.observes leaves out '{missing[0]}', which the primitives read.")
    kept = tuple(group for group in spaces.groups if group.goal or group.name in wanted)
    if all(group.goal for group in kept):
        raise UsageError("policy.observes must name something besides a goal.")
    return dataclasses.replace(spaces, groups=kept)


def _instinct(source: Source, agent: Agent, task: Spaces) -> Instinct:
    assert agent.instinct
    task = guarded_spaces(task, agent.instinct.skills)
    _check_source(source.name, "networks", agent.instinct.spaces, task)
    spaces = dataclasses.replace(task, groups=agent.instinct.spaces.groups)
    return dataclasses.replace(agent.instinct, spaces=spaces)


def _check_same_skills(source: Source, theirs: StoredPolicy, skills: Weights) -> None:
    if not all(np.array_equal(x, theirs.params.get(name, ())) for name, x in skills.items()):
        raise UsageError(
            f"The instinct of {source.name} steers other skills than these, in which a direction "
            "means something else. Leave --skills out to take its own."
        )


def _initial(
    config: Config, source: Source, stored: StoredPolicy, agent: Agent
) -> tuple[Agent, Weights]:
    try:
        check_fit(stored.agent.spaces, agent.spaces)
    except UsageError as error:
        instead = "--skills" if stored.agent.skills else "--primitives"
        raise UsageError(
            f"--init {source.name} does not fit this task. {error} "
            f"Where only the goal differs, use {instead}."
        ) from None
    # Skills that go on learning start with new values and a new discriminator.
    anew = stored.agent.skills and (not agent.skills or "policy" in trained_layers(config))
    names = stored.agent.shapes if anew else stored.params
    kept = [name for name in names if not name.startswith(_OF_ANOTHER_REWARD)]
    return stored.agent.without_instinct(), {name: stored.params[name] for name in kept}


def _check_shapes(source: Source, params: Weights, agent: Agent) -> None:
    for name, shape in agent.top.network.shapes.items():
        if name in params and params[name].shape != shape:
            raise UsageError(
                f"--init {source.name} has {name} of shape {params[name].shape}, and this "
                f"run needs {shape}. It must choose among as many primitives or skills."
            )


def _lent_by(source: Source, stored: StoredPolicy, spaces: Spaces) -> list[tuple[Policy, Weights]]:
    """Its policy, with that one's own arrays. A run over other runs' policies hands those on."""
    driver = stored.agent.driver
    layers = driver.sources if isinstance(driver, Transfer) else (driver,)
    if not layers[0].prefix:
        layers = (dataclasses.replace(driver, follows_goal=_needs_goal(driver, stored.params)),)
    for layer in layers:
        sees = layer.spaces if layer.follows_goal else layer.spaces.without_goal()
        _check_source(source.name, "skills" if layer.skills else "primitives", sees, spaces)
    return [(layer, layer.own(stored.params)) for layer in layers]


def _needs_goal(layer: Policy, params: Weights) -> bool:
    """An MLP that had one goal in training is a primitive for that goal.

    MCP's primitives never see a goal, and skills have no use for one.
    """
    variance = stored_stats(OBSERVATIONS, params).var[layer.inputs.is_goal]
    varied = bool(np.any(variance > FIXED_GOAL_VARIANCE))
    return varied and layer.policy.kind != "mcp" and not layer.skills


def _check_source(name: str, what: str, theirs: Spaces, task: Spaces) -> None:
    if theirs.action_size != task.action_size:
        raise UsageError(
            f"The {what} of {name} give actions of size {theirs.action_size}, and the task "
            f"takes {task.action_size}. Give a run that was trained on the same robot."
        )
    for group in theirs.groups:
        if not task.columns(group):
            raise UsageError(
                f"The {what} of {name} need '{group.name}' from observations of size "
                f"{theirs.describe()}, and the task gives {task.describe()}. "
                "Give the task the settings that they were trained with."
            )
