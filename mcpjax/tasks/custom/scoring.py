"""A user's metrics in an evaluation, and their choice of the best policy."""

from collections.abc import Mapping, Sequence

import numpy as np

from mcpjax.digests import digest
from mcpjax.errors import UsageError
from mcpjax.tasks.custom.calls import Calls


class Scoring:
    def __init__(self, calls: Calls, metrics: Sequence[str]) -> None:
        self._task, self.metrics = calls.task, tuple(metrics)
        """Each is scored by its mean over an episode's steps."""
        names = ["return_mean", "return_std", "length_mean", *(f"{x}_mean" for x in metrics)]
        names += ["terminated_rate"] * bool(metrics) + ["cost_mean"] * calls.defines("cost")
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
            raise UsageError(f"{method} looks for {error}, and the scores are: {known}.") from None
        if np.shape(rank) or np.asarray(rank).dtype.kind not in "biuf":
            raise UsageError(f"{method} must give one number, and gives {rank!r}.")
        return float(rank)

    def digests(self) -> dict[str, str]:
        found = {}
        if self._task._defines("rank_scores"):
            found["rank_scores"] = digest([f"{rank:.5g}" for rank in self._ranks])
        if settings := self._task.scoring_settings:
            found["scoring_settings"] = digest(sorted(settings.items()))
        return found
