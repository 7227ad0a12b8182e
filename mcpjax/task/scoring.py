"""A task's own choice of the best policy."""

from collections.abc import Mapping

import numpy as np

from mcpjax.digests import digest
from mcpjax.errors import UsageError
from mcpjax.task.calls import Calls
from mcpjax.task.environment import score_name

_EXAMPLES = 256


class Scoring:
    def __init__(self, calls: Calls, reductions: Mapping[str, str]) -> None:
        self._task = calls.task
        own = (score_name(*pair) for pair in reductions.items())
        names = ["return_mean", "return_std", "length_mean", *own, "terminated_rate"]
        self._names = [*names, "episodes", "diverged"]
        # By name, so that one metric more changes no other's value.
        examples = [
            {x: int(digest(x, i), 16) / 16**12 * 10.0**i for x in self._names} for i in range(-1, 4)
        ]
        self._ranks = [self.rank(scores) for scores in examples]

    def rank(self, scores: Mapping[str, float]) -> float:
        if not self._task._defines("rank_scores"):
            return scores["return_mean"]
        method = f"{type(self._task).__name__}.rank_scores"
        try:
            rank = self._task.rank_scores({name: scores[name] for name in self._names})
        except KeyError as error:
            known = ", ".join(self._names)
            raise UsageError(
                f"{method} reads the unknown key {error}. The scores are: {known}."
            ) from None
        if np.shape(rank) or np.asarray(rank).dtype.kind not in "biuf":
            raise UsageError(f"{method} must return a single number, but it returns {rank!r}.")
        return float(rank)

    def digests(self) -> dict[str, str]:
        found = {}
        if self._task._defines("rank_scores"):
            found["rank_scores"] = digest([f"{rank:.5g}" for rank in self._ranks])
            found["rank_scores"] += digest([self._try_rank(i) for i in range(_EXAMPLES)])
        if settings := self._task.scoring_settings:
            found["scoring_settings"] = digest(sorted(settings.items()))
        return found

    def _try_rank(self, example: int) -> str:
        """Rank made-up scores, which vary enough to reach the branches of the user's method."""
        scores = {name: _made_up(name, example) for name in self._names}
        try:
            with np.errstate(all="ignore"):
                return f"{self.rank(scores):.5g}"
        except (ArithmeticError, ValueError, AssertionError):
            # No real evaluation need ever give these scores.
            return "undefined"


def _made_up(name: str, example: int) -> float:
    """Return a score of any size and sign that `name` can have. Counts and rates are often 0."""
    kind, size = np.random.default_rng(int(digest(name, example), 16)).random(2).tolist()
    if name == "episodes":
        return 1 + int(64 * size)
    if name == "diverged":
        return 0 if kind < 0.8 else 1 + int(4 * size)
    if name.endswith("_rate"):
        return 0.0 if kind < 0.3 else 1.0 if kind > 0.9 else size
    if name == "length_mean":
        return float(10 ** (4 * size))
    is_signed = name not in ("return_std", "cost_mean")
    sign = 0 if kind < 0.1 else -1 if is_signed and kind < 0.35 else 1
    return float(sign * 10 ** (7 * size - 3))
