"""Telling from an update's metrics that a run has gone wrong, and whose fault that is."""

from collections.abc import Mapping

import numpy as np

from mcpjax.agents.dense import Weights
from mcpjax.errors import TrainingError
from mcpjax.extensions import NETWORKS, OBJECTIVES, Objective, is_shipped
from mcpjax.methods.scheme import Scheme
from mcpjax.physics.choice import room_remedy
from mcpjax.runs.files import Row
from mcpjax.runs.folder import RunFolder
from mcpjax.runs.progress import Display
from mcpjax.task.faults import accusation

_TEACHING = (".rewards", ".act", ".perform")
"""The methods of an objective and of a teacher. Ending an episode would not contain their NaN."""


class Health:
    def __init__(self, scheme: Scheme, folder: RunFolder, display: Display) -> None:
        self._config, self._envs = scheme.config, scheme.batch.envs
        self._display, self._said = display, set[str]()
        self._stays = f"The last good checkpoint, if there is one, is kept in {folder.path}."
        self._more_room = room_remedy(folder.manifest()["engine"])

    def check(self, row: Row, faults: Mapping[str, float]) -> None:
        """`faults` has how often each of the user's methods failed, if it did."""
        if taught := {method: n for method, n in faults.items() if method.endswith(_TEACHING)}:
            raise TrainingError(
                f"{accusation(taught)} in the update to step {row['step']}, which the policy "
                f"cannot learn from. Make it finite for every observation. {self._stays}"
            )
        diverged, envs = row.get("diverged", 0), self._envs
        blow_ups = diverged - sum(faults.values())
        pointer = f"Run `mcpjax check {self._config.task.name}` for details."
        # As many as there are environments, in one rollout, is a broken task and not bad luck.
        if diverged >= envs:
            when = f"{diverged} times in {envs} environments, in the update to step {row['step']}"
            if blow_ups < diverged / 2:
                raise TrainingError(f"{accusation(faults)} {when}. {pointer} {self._stays}")
            remedy = "Use a finer physics model, such as more task.substeps or a smaller timestep."
            remedy = self._more_room if row.get("overflowed", 0) >= blow_ups else remedy
            raise TrainingError(f"The simulations diverged {when}. {remedy} {self._stays}")
        for method in faults:
            effect = f"That ends an episode, and counts as 'diverged' in metrics.csv. {pointer}"
            self._warn_once(f"{accusation({method: 1})}. {effect}")
        counts = "The column '{}' of metrics.csv counts how often this happens."
        # On the vector engine, a step that runs out of room also counts as diverged.
        if blow_ups > row.get("overflowed", 0):
            self._warn_once(
                f"A simulation blew up, and its episode was ended. {counts.format('diverged')}"
            )
        if row.get("overflowed"):
            self._warn_once(
                f"The engine ran out of room for contacts. {counts.format('overflowed')} "
                f"{self._more_room}"
            )
        if row.get("unconverged"):
            self._warn_once(
                "A constraint solve did not converge, so that step's forces are approximate. "
                f"{counts.format('unconverged')} A few do no harm. If there are many, soften the "
                "model's contacts, lower its timestep, or raise any limit on solver iterations."
            )

    def broken_weights(self, step: int, params: Weights) -> TrainingError:
        config = self._config
        broken = [name.split("/") for name, x in params.items() if not np.isfinite(x).all()]
        cause = f"Try a lower {config.learner}.learning_rate."
        if any(Objective.prefix in path for path in broken):
            name = OBJECTIVES[config.objective].__name__
            cause = f"{name}.loss, its gradient or {name}.init returned NaN or infinity."
        elif not is_shipped(network := NETWORKS[config.policy.kind]):
            cause = (
                f"Check whether {network.__name__}.__call__, its gradient or "
                f"{network.__name__}.init gives NaN or infinity. If not: {cause}"
            )
        return TrainingError(
            f"The weights stopped being finite in the update to step {step}. {cause} {self._stays}"
        )

    def _warn_once(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            self._display.warn(message)
