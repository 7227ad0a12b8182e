"""The features that tell skills apart."""

import re
from collections.abc import Iterable, Sequence

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from mcpjax.errors import UsageError, unknown
from mcpjax.spaces import POSITION, Observation
from mcpjax.task.environment import Environment
from mcpjax.task.episodes import Played

_PART = re.compile(r"(?P<name>[^\[\]]*)(\[(?P<first>\d{1,9})(:(?P<end>\d{1,9}))?\])?")


class Features:
    """A name is a group of the observation, or what a task keeps from its policy, such as `xy`.

    `name[i]` is one entry of it, and `name[i:j]` those from i to just before j.
    """

    def __init__(self, env: Environment, names: Sequence[str]) -> None:
        self._spaces, groups, size = env.spaces, env.spaces.groups, env.spaces.obs_size
        self._offered = {group.name: env.spaces.columns(group) for group in groups}
        self._offered |= {"xy": range(size, size + 2)} if env.plane else {}
        self._columns = self._find(names or [group.name for group in groups if not group.goal])
        self.size = len(self._columns)

    def read(self, obs: Observation) -> Float[Array, "rows features"]:
        unseen = [obs[POSITION]] if POSITION in obs else []
        return jnp.concatenate([self._spaces.join(obs), *unseen], axis=1)[
            :, np.array(self._columns)
        ]

    def keep(self, env: Environment, played: Played) -> tuple[Array, Array]:
        """Return the features of a step that is played, and where on the task's plane it was."""
        features = self.read(played.before.obs)
        return features, played.before.obs.get(POSITION, features)

    def mask(self, names: Sequence[str]) -> list[bool]:
        """For each of the features, whether it is among `names`."""
        wanted = self._find(names)
        if not set(wanted) <= set(self._columns):
            raise UsageError(
                f"The mask {'+'.join(names)} names something that discovery.features leaves out. "
                "Add it there."
            )
        return [column in wanted for column in self._columns]

    def _find(self, names: Iterable[str]) -> list[int]:
        parts = [part.strip() for name in names for part in re.split("[,+]", name)]
        return list(dict.fromkeys(column for part in parts for column in self._entries(part)))

    def _entries(self, text: str) -> range:
        part = _PART.fullmatch(text)
        if not part:
            raise UsageError(f"The feature '{text}' is not written as name, name[i] or name[i:j].")
        if part["name"] not in self._offered:
            raise unknown("feature", part["name"], self._offered)
        whole = self._offered[part["name"]]
        if part["first"] is None:
            return whole
        first = int(part["first"])
        end = int(part["end"] or first + 1)
        if not first < end <= len(whole):
            raise UsageError(
                f"The feature '{text}' is out of range: {part['name']} has the entries 0 to "
                f"{len(whole) - 1}."
            )
        return whole[first:end]
