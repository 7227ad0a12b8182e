"""An agent of every kind, untrained."""

import dataclasses

from mcpjax.agents.agent import AdaptedAgent, Agent
from mcpjax.agents.instinct import Instinct
from mcpjax.agents.policy import PolicyLayer, Transfer
from mcpjax.agents.selector import Selector
from mcpjax.config.schema import NormalizeConfig, PolicyConfig
from mcpjax.spaces import Group, Skills, Spaces

STATE, GOAL = Group("velocity", 2), Group("goal", 1, normalize=False, goal=True)
SPACES = Spaces((STATE, GOAL), (-0.5, -2.0), (0.5, 1.0))
NUMBERED, CONTINUOUS = Skills(4), Skills(4, dimensions=3)


def fields(spaces=SPACES, frames=1, clip=10, **policy):
    policy = PolicyConfig(**{"hidden": (6,), "head_size": 5, "primitives": 3} | policy)
    normalize = NormalizeConfig(frames=frames, clip=clip)
    return {"policy": policy, "normalize": normalize, "spaces": spaces}


def frozen(layer, index, follows_goal=False):
    """Return the layer as another run borrows it."""
    prefix = f"frozen/{index}"
    return dataclasses.replace(layer, name="skills", prefix=prefix, follows_goal=follows_goal)


def plain(**options):
    return [PolicyLayer(**fields(**options))]


def skills(space=NUMBERED, kind="mlp", **options):
    return [PolicyLayer(**fields(SPACES.without_goal(), kind=kind, **options), skills=space)]


def transfer(*sources, count=5, **options):
    sources = sources or (*plain(), *plain(kind="mlp"), *plain(kind="mlp"))
    sources = tuple(frozen(x, index, follows_goal=index == 2) for index, x in enumerate(sources))
    return [Transfer(**fields(primitives=count, **options), sources=sources)]


def hierarchy(space=NUMBERED, kind="mlp", frames=1):
    selector = Selector(**fields(kind="mlp", frames=frames), skills=space, hold=3)
    return [selector, frozen(*skills(space, kind, frames=frames), 0)]


def guarded(layers, evolved=False):
    instinct = Instinct.new(layers[0].policy, layers[0].normalize, SPACES)
    return [*layers, dataclasses.replace(instinct, evolved=evolved)]


def evolved(instinct):
    layers = plain(spaces=SPACES.without_goal(), kind="mlp", squash=True)
    spaces = SPACES.extended(Group("other_goal", 1, goal=True))
    inner = Agent(SPACES.without_goal(), guarded(layers, evolved=True) if instinct else layers)
    return AdaptedAgent(spaces, inner)


STACKS = {
    "mlp": lambda: plain(kind="mlp"),
    "mcp": plain,
    "relu, no goal, no clipping": lambda: plain(
        spaces=SPACES.without_goal(), clip=0, activation="relu"
    ),
    "elu, one log-std": lambda: plain(activation="elu", single_log_std=True),
    "silu, three frames": lambda: plain(frames=3, activation="silu"),
    "transfer in weight space": lambda: transfer(explore="weights"),
    "skills as primitives": lambda: transfer(*skills(), count=4),
    "squashed skills, two frames": lambda: skills(squash=True, frames=2),
    "continuous skills": lambda: skills(CONTINUOUS),
    "hierarchy": hierarchy,
    "instinct over an mcp, two frames": lambda: guarded(plain(frames=2)),
    "instinct over transfer with a new primitive": lambda: guarded(transfer(new_primitive=True)),
    "instinct over mcp skills": lambda: guarded(skills(kind="mcp")),
    "instinct over a hierarchy, two frames": lambda: guarded(hierarchy(frames=2)),
    "instinct over continuous mcp skills": lambda: guarded(hierarchy(CONTINUOUS, "mcp")),
}
AGENTS = {name: lambda make=make: Agent(SPACES, make()) for name, make in STACKS.items()}
AGENTS |= {"evolved": lambda: evolved(False), "evolved with an instinct": lambda: evolved(True)}
