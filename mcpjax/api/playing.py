"""`evaluate` and `rollout`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mcpjax.api.arguments import ChosenPolicy, Source, TaskChoice, computing, grouped, task_settings
from mcpjax.config.schema import EngineName
from mcpjax.config.values import Seed, read_size, read_value
from mcpjax.errors import UsageError, warn
from mcpjax.runs.experiments import over_seeds

MOST_STEPS = 2_000_000
"""Of a rollout, over all of its episodes."""


def evaluate(
    run: Source | Sequence[Source],
    *,
    which: str | int = "best",
    episodes: int | None = None,
    seed: int | None = None,
    skill: ArrayLike | None = None,
    engine: EngineName = "native",
    task: TaskChoice = None,
) -> dict[str, Any]:
    """Score a policy on deterministic episodes of the reference model.

    It gives `return_mean`, `return_std`, `length_mean`, `terminated_rate`, `episodes`, the task's
    own metrics, and how many episodes blew up (`diverged`) or lost contacts (`overflowed`).
    For several seeds they are means, with 95% `intervals` and each one's scores in `seeds`.

    Args:
        run: A `Run`, a `Policy`, a run's folder or `pretrained:NAME`; or a list or folder of seeds.
        which: "best", "latest", or the step of a saved policy.
        episodes: By default 32, and for skills as many as in training.
        seed: Seeds the starts and goals. By default they are none that training scored on.
        skill: One skill of a skill policy. By default the episodes take them in turn.
        engine: The physics. The default is MuJoCo C, on any device.
        task: Settings over the run's, such as `{"headings": [90]}`; or another task.
    """
    return score(run, which, episodes, seed, skill, engine, task).scores


class Scored(NamedTuple):
    scores: dict[str, Any]
    about: str


def score(
    run: Any, which: Any, episodes: Any, seed: Any, skill: Any, engine: Any, task: TaskChoice
) -> Scored:
    seed = None if seed is None else read_value("seed", seed, Seed)
    episodes = None if episodes is None else read_size("episodes", episodes)
    engine, given = read_value("engine", engine, EngineName), task_settings(task)
    (found, *others), by_folder = grouped([run], which)
    if others:
        raise UsageError(
            f"The runs differ in more than their seed, as {found.runs[0].path.name} and "
            f"{others[0].runs[0].path.name} do. Their settings, code, models or sources are not "
            "the same. Give one of them."
        )
    players = [by_folder[folder] for folder in found.runs]
    configs = [player.config(given) for player in players]
    engine = configs[0].task.engine or engine
    with computing("evaluate"):
        from mcpjax.agents.player import Player
        from mcpjax.methods import scheme_of
        from mcpjax.methods.evaluator import UNSEEN, Evaluator
        from mcpjax.runs.edits import refuse_edited_task
        from mcpjax.task.engines import choose_engine
        from mcpjax.task.environment import Pool

        refuse_edited_task(found.runs[0], is_named="name" in given)
        if engine != "native":
            choice = choose_engine(configs[0].task, engine, Pool.TEST)
            engine = choice.engine
            if choice.failures or choice.caveat:
                warn(str(choice))
        policies, seed = [player.load() for player in players], UNSEEN if seed is None else seed
        schemes = list(map(scheme_of, configs))
        episodes = episodes or (schemes[0].eval_episodes if policies[0].agent.skills else 32)
        each = [
            Evaluator(x, Player.on(policy.agent, x.config.task, engine), episodes, skill)(
                policy.params, seed
            )
            for x, policy in zip(schemes, policies, strict=True)
        ]
    played = f"{episodes} episodes on the {engine} engine"
    if len(each) == 1:
        return Scored(each[0], f" at step {policies[0].step:,}: {played}")
    seeds = [config.seed for config in configs]
    return Scored(over_seeds(seeds, each), f": {len(each)} seeds, each {played}")


@dataclass(frozen=True, eq=False, repr=False)
class Episode:
    """What `rollout` gives. Every array has a row for each step."""

    obs: NDArray[np.float32]
    """Raw, and before the step."""
    action: NDArray[np.float32]
    """Within its bounds."""
    reward: NDArray[np.float32]
    """Raw, as in a score."""
    next_obs: NDArray[np.float32]
    """After the step."""
    terminated: NDArray[np.bool_]
    """Whether the task's own rules ended the episode there."""
    diverged: NDArray[np.bool_]
    """Whether a blow-up or a NaN ended the episode there."""
    overflowed: NDArray[np.bool_]
    """Whether the engine dropped contacts in the step."""
    qpos: NDArray[np.float32] | None
    """Before the step. None for a task without a MuJoCo scene."""
    info: dict[str, NDArray[Any]]
    """Metrics and reward terms, and any `gate_weights`, `skill`, `command` or `takeover`."""

    def __len__(self) -> int:
        return len(self.reward)

    def __repr__(self) -> str:
        return f"<Episode of {len(self):,} steps, return {self.reward.sum():,.1f}>"


def rollout(
    run: Source,
    *,
    which: str | int = "best",
    episodes: int = 1,
    steps: int | None = None,
    seed: int = 0,
    skill: ArrayLike | None = None,
    task: TaskChoice = None,
) -> list[Episode]:
    """Play deterministic episodes on the reference model and MuJoCo C, and keep every step.

    Args:
        steps: The most in an episode. By default, the task's time limit.

    The others are as in `evaluate`, for one run. In all there may be two million steps.
    """
    episodes, seed = read_size("episodes", episodes), read_value("seed", seed, Seed)
    limit = MOST_STEPS + 1 if steps is None else read_size("steps", steps)
    given, chosen = task_settings(task), ChosenPolicy.of(run, which)
    with computing("rollout"):
        player, params = chosen.player(given)
        limit, spaces = min(limit, player.env.episode_steps), player.spaces
        if episodes * limit > MOST_STEPS:
            raise UsageError(
                f"A rollout keeps at most {MOST_STEPS:,} steps, and {episodes:,} episodes of "
                f"{limit:,} are more. Take them in parts, each with its own seed."
            )
        played = player.record(params, seed, episodes, limit, skill=skill)
    shown = ("gate_weights", "skill", "command", "takeover")
    return [
        Episode(
            obs=spaces.join(x.obs),
            action=x.action,
            reward=x.reward,
            next_obs=spaces.join(x.next_obs),
            terminated=x.terminated & ~x.diverged,
            diverged=x.diverged,
            overflowed=x.overflowed,
            qpos=np.asarray(x.view.physics.qpos) if x.view and player.env.model else None,
            info={name: x.extras[name] for name in shown if name in x.extras} | x.metrics,
        )
        for x in played
    ]
