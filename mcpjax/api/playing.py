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
    """Evaluate a policy with deterministic actions, and return a dict of metrics.

    The episodes use the task's reference model, which has none of the shortcuts that speed up
    training. The dict has `return_mean`, `return_std`, `length_mean`, `terminated_rate`,
    `episodes` and the task's own metrics. `diverged` counts the episodes in which the simulation
    diverged, and `overflowed` counts those in which the engine dropped contacts.

    For several seeds, the three counts are totals and the other metrics are means over the seeds.
    `intervals` then holds the 95% confidence intervals, and `seeds` holds each seed's own metrics.

    Args:
        run: A `Run`, a `Policy`, a run's folder, or `pretrained:NAME`. To evaluate several
            random seeds of one experiment, give a list of their runs or the folder that holds them.
        which: The policy to use: "best", "latest", or the step at which a policy was saved.
        episodes: The number of episodes. The default is 32, but a skill policy plays as many as in
            its evaluations during training.
        seed: The random seed of the start states and goals. The default is a held-out seed, which
            training never uses.
        skill: For a skill policy, the skill to play. By default the episodes cycle through all
            skills.
        engine: The physics engine. The default is MuJoCo C, even if you have a GPU.
        task: Task settings that override the run's, such as `{"headings": [90]}`, or the name or
            class of another task.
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
            f"The runs {found.runs[0].path.name} and {others[0].runs[0].path.name} differ in "
            "more than their seed, so they cannot be evaluated together. They have different "
            "settings, code or models, or started from different runs. Give one of them."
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
    return Scored(over_seeds(seeds, each), f": {len(each)} seeds, each with {played}")


@dataclass(frozen=True, eq=False, repr=False)
class Episode:
    """One episode that `rollout` recorded. Every array has a row for each step."""

    obs: NDArray[np.float32]
    """The observation before the step, without normalisation."""
    action: NDArray[np.float32]
    """The action, within its bounds."""
    reward: NDArray[np.float32]
    """The task's reward, without normalisation."""
    next_obs: NDArray[np.float32]
    """The observation after the step."""
    terminated: NDArray[np.bool_]
    """Whether the task's own rules ended the episode in this step."""
    diverged: NDArray[np.bool_]
    """Whether the episode ended in this step because the simulation diverged or a NaN appeared."""
    overflowed: NDArray[np.bool_]
    """Whether the engine dropped contacts in this step."""
    qpos: NDArray[np.float32] | None
    """MuJoCo's `qpos` before the step, or None if the task has no MuJoCo scene."""
    info: dict[str, NDArray[Any]]
    """The task's metrics and reward terms, by name. Depending on the policy, it also has
    `gate_weights`, `skill`, `command` and `takeover` (an instinct's intervention)."""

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
    """Play episodes with deterministic actions, and return every step of each as an `Episode`.

    The episodes run on MuJoCo C and on the task's reference model, as in `evaluate`. One call can
    record at most two million steps.

    Args:
        run: A `Run`, a `Policy`, a run's folder, or `pretrained:NAME`.
        which: The policy to use: "best", "latest", or the step at which a policy was saved.
        episodes: The number of episodes.
        steps: The largest number of steps in an episode. The default is the task's time limit.
        seed: The random seed of the start states and goals.
        skill: For a skill policy, the skill to play. By default the episodes cycle through all
            skills.
        task: Task settings that override the run's, or another task, as in `evaluate`.
    """
    episodes, seed = read_size("episodes", episodes), read_value("seed", seed, Seed)
    limit = MOST_STEPS + 1 if steps is None else read_size("steps", steps)
    given, chosen = task_settings(task), ChosenPolicy.of(run, which)
    with computing("rollout"):
        player, params = chosen.player(given)
        limit, spaces = min(limit, player.env.episode_steps), player.spaces
        if episodes * limit > MOST_STEPS:
            raise UsageError(
                f"A rollout can record at most {MOST_STEPS:,} steps, and {episodes:,} episodes of "
                f"{limit:,} steps exceed that. Call rollout several times, with fewer episodes "
                "and a different seed each time."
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
