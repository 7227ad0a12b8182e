"""Evaluating a policy on deterministic episodes, for `mcpjax eval` and to choose a run's best."""

from collections.abc import Mapping
from typing import Any

from mcpjax.agents.dense import Weights
from mcpjax.agents.player import Player, group_summaries, summary
from mcpjax.methods.scheme import Scheme

UNSEEN = 2**32
"""A seed that no run can have, so its episodes chose no policy."""


class Evaluator:
    """The task gives its metrics, and each of the run's methods adds its own."""

    def __init__(self, scheme: Scheme, player: Player, episodes: int, skill: Any = None) -> None:
        self.player, self._methods = player, scheme.methods
        self._episodes, self._skill = episodes, player.skills(skill, episodes)
        measures = (method.measure(player, episodes, self._skill) for method in scheme.methods)
        self._measures = [measure for measure in measures if measure]
        self._keep = next((measure.keep for measure in self._measures if measure.keep), None)

    def __call__(self, params: Weights, seed: int) -> dict[str, float]:
        stats, kept = self.player.play(
            params, seed, self._episodes, keep=self._keep, skill=self._skill
        )
        scores = summary(stats, self.player.env)
        for measure in self._measures:
            scores |= measure.metrics(params, seed, stats, kept)
        return scores | group_summaries(stats, self.player.env)

    def rank(self, scores: Mapping[str, float]) -> float:
        """Return what makes one policy of a run better than another."""
        rank = self.player.env.rank(scores)
        for method in self._methods:
            rank = method.rank(scores, rank)
        return rank
