"""A task's left-right symmetry: read from its methods, and checked against MuJoCo C."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import jax
import numpy as np
from jaxtyping import Array, Float
from numpy.typing import NDArray

from mcpjax.errors import UsageError
from mcpjax.physics.choice import unoptimised
from mcpjax.spaces import Group, Spaces

TOLERANCE = 0.25
"""The largest mean error of a value, as a share of how much that value varies.

Real robots are slightly lopsided. A wrong sign gives about 2, and a wrong entry about 1.4.
"""


class Flip(NamedTuple):
    """A map that swaps entries, negates some, and shifts them: y = sign x[source] + shift."""

    source: NDArray[np.intp]
    sign: NDArray[np.float32]
    shift: NDArray[np.float32]

    def __call__(self, x: Float[Array, "rows size"]) -> Float[Array, "rows size"]:
        return x[:, self.source] * self.sign[None] + self.shift[None]

    @classmethod
    def of(cls, function: Callable[[Array], Array], size: int, name: str) -> Self:
        """Return the flip that a function computes, or refuse the function."""
        probes = np.float32(np.random.default_rng(0).normal(0, 3, (8, size)))
        given = np.vstack([np.zeros((1, size)), np.eye(size), probes], dtype=np.float32)
        found = np.array(jax.jit(jax.vmap(function), compiler_options=unoptimised())(given))
        shift, matrix, images = found[0], found[1 : size + 1] - found[0], found[size + 1 :]
        source = np.abs(matrix).argmax(axis=0)
        flip: Any = cls(source, np.sign(matrix[source, np.arange(size)]), shift)
        if not np.allclose(flip(probes), images, atol=1e-4):
            raise UsageError(f"{name} may only swap entries, negate them and add constants.")
        if not np.allclose(flip(images), probes, atol=1e-4):
            raise UsageError(f"{name} must give back its input when it is applied twice.")
        return cls(*flip)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Return the flip of several vectors in a row."""
        starts = np.cumsum([0, *(len(x.source) for x in parts)])
        moved = [x._replace(source=x.source + at) for x, at in zip(parts, starts, strict=False)]
        return cls(*map(np.concatenate, zip(*moved, strict=True)))


class Mirror(NamedTuple):
    spaces: Spaces
    """The task's, with any privileged group."""
    observation: Flip
    action: Flip

    @classmethod
    def of(cls, calls: Any, spaces: Spaces) -> Self:
        """Read the mirror from a task's `Calls`."""
        owner = type(calls.task).__name__

        def observation(vector: Array) -> Any:
            return spaces.join(calls.mirror_observation(spaces.split(vector)))

        action: Any = Flip.of(calls.mirror_action, spaces.action_size, f"{owner}.mirror_action")
        bounds = np.array([spaces.action_low, spaces.action_high], np.float32)
        if not np.allclose(np.sort(action(bounds), axis=0), bounds, atol=1e-5):
            raise UsageError(f"{owner}.mirror_action must map the action's bounds onto each other.")
        name = f"{owner}.mirror_observation"
        return cls(spaces, Flip.of(observation, spaces.obs_size, name), action)

    def of_groups(self, groups: Sequence[Group]) -> Flip:
        """Return the flip of only those groups, which must not need any other."""
        places = [place for group in groups for place in self.spaces.columns(group)]
        source, sign, shift = self.observation
        for place, other in zip(places, source[places], strict=True):
            if other not in places:
                raise UsageError(
                    f"The mirror image of {self.entry(place)} is {self.entry(other)}, but one "
                    "network observes only the first. Let that network observe both, or give "
                    "--symmetry off."
                )
        own = np.array([places.index(x) for x in source[places]])
        return Flip(own, sign[places], shift[places])

    def entry(self, place: int) -> str:
        """Return the name of an entry of the observation, such as velocity[1]."""
        columns = ((group.name, self.spaces.columns(group)) for group in self.spaces.groups)
        return next(f"{name}[{own.index(place)}]" for name, own in columns if place in own)

    def require_agreement(self, owner: str, obs: Any, rewards: dict[str, Any]) -> None:
        """Raise unless mirrored episodes gave mirrored observations and equal rewards.

        Each array has the episodes themselves at index 0, and their mirror images at index 1.
        """
        own, images = self.spaces.join(obs)
        wrong = list(
            map(self.entry, np.flatnonzero(_differ(self.observation(own), images)).tolist())
        )
        wrong += [f"the reward {name}".strip() for name, x in rewards.items() if _differ(*x)]
        if wrong:
            more = f" and {len(wrong) - 6} more" if len(wrong) > 6 else ""
            raise UsageError(
                f"The mirror of {owner} disagrees with the simulator in {', '.join(wrong[:6])}"
                f"{more}. A mirrored start with mirrored actions must give the mirrored "
                "observation and the same reward. Correct mirror_state, mirror_observation or "
                "mirror_action, or remove them if the task is not symmetric."
            )


def _differ(expected: Any, found: Any) -> Any:
    spread = np.abs(found - found.mean(axis=0)).mean(axis=0)
    slack = 1e-3 * (1 + np.abs(found).mean(axis=0))
    return np.abs(expected - found).mean(axis=0) > TOLERANCE * spread + slack
