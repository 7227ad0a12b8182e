"""Experiments in the order of their scores, beside the settings in which they differ."""

import dataclasses
import math
import statistics
from collections.abc import Sequence
from typing import Any

from mcpjax.agents.player import Player
from mcpjax.config.catalogue import TaskConfig
from mcpjax.config.schema import Config
from mcpjax.config.settings import settings_of
from mcpjax.methods import scheme_of
from mcpjax.methods.evaluator import UNSEEN, Evaluator
from mcpjax.methods.scheme import Method
from mcpjax.reports.subject import PolicyOf
from mcpjax.runs.experiments import INCIDENTAL, Experiment, interval
from mcpjax.runs.files import read_metrics
from mcpjax.runs.folder import RunFolder


def new_scores(
    runs: Sequence[RunFolder], policy_of: PolicyOf, task: TaskConfig, episodes: int
) -> list[float]:
    """Evaluate each seed anew, since the score that chose its best policy flatters it."""
    config, policies = runs[0].config(), [policy_of(run) for run in runs]
    player = Player.on(policies[0].agent, task, task.engine or "native")
    evaluator = Evaluator(scheme_of(config), player, episodes)
    return [evaluator.rank(evaluator(policy.params, UNSEEN)) for policy in policies]


def trained(experiment: Experiment) -> list[RunFolder]:
    return [run for run in experiment.runs if any(run.policies.glob("*.npz"))]


def ranking(
    experiments: Sequence[Experiment], policy_of: PolicyOf
) -> tuple[list[dict[str, Any]], str]:
    """Return a row for each experiment, with the best first, and how they were evaluated.

    There are no rows unless several experiments have the same task and the same kind of score.
    """
    played = {x.label: runs for x in experiments if (runs := trained(x))}
    configs = {label: runs[0].config() for label, runs in played.items()}
    if len(configs) < 2 or len(set(map(_kind_of_score, configs.values()))) > 1:
        return [], ""
    settings = {label: settings_of(config) for label, config in configs.items()}
    first = next(iter(settings.values()))
    differing = [
        key
        for key, value in first.items()
        if not key.startswith(INCIDENTAL) and any(x[key] != value for x in settings.values())
    ]
    tasks, usual = _common_tasks(configs)
    episodes, rows = (
        max(scheme_of(x).eval_episodes for x in configs.values()),
        list[dict[str, Any]](),
    )
    for label, runs in played.items():
        scores = new_scores(runs, policy_of, tasks[label], episodes)
        low, high = interval(scores) if scores[1:] else (None, None)
        rows.append(
            {"run": label, "score": statistics.fmean(scores), "low": low, "high": high}
            | {"seeds": len(runs), "seconds": _seconds(runs)}
            | {key: settings[label][key] for key in differing}
        )
    rows.sort(key=lambda row: math.inf if math.isnan(row["score"]) else -row["score"])
    about = (
        f"Each policy was evaluated on the same {episodes} new episodes. The score is the metric "
        "that selects a run's best policy. For several seeds, it is their mean, with a 95% "
        "interval."
    )
    if usual:
        values = ", ".join(f"task.{name} = {value}" for name, value in usual.items())
        about += f" To make the rewards comparable, all played with the default {values}."
    if len(set(tasks.values())) > 1:
        about += " Other settings of the task differ, and each policy was evaluated with its own."
    return [{"rank": number} | row for number, row in enumerate(rows, 1)], about


def ranking_block(row: dict[str, Any]) -> dict[str, Any]:
    """Return a row as `as_csv` takes it."""
    return {name: x if isinstance(x, float) else _as_text(x) for name, x in row.items()}


def ranking_cells(rows: Sequence[dict[str, Any]]) -> list[list[str]]:
    """Return the names of the columns and then each row, as text."""

    def cell(name: str, x: Any) -> str:
        is_measured = name in ("score", "low", "high", "seconds") and x is not None
        return f"{x:,.{0 if abs(x) >= 1000 else 2}f}" if is_measured else _as_text(x)

    return [list(rows[0]), *([cell(name, x) for name, x in row.items()] for row in rows)]


def _as_text(value: Any) -> str:
    if isinstance(value, tuple):
        return " ".join(map(str, value))
    return "" if value is None else str(value)


def _kind_of_score(config: Config) -> tuple[object, ...]:
    ranks = (type(x) for x in scheme_of(config).methods if type(x).rank is not Method.rank)
    return config.task.name, *ranks


def _common_tasks(configs: dict[str, Config]) -> tuple[dict[str, TaskConfig], dict[str, float]]:
    """Return each one's task, with the default of every float that differs, and those defaults."""
    tasks = {label: config.task.reference() for label, config in configs.items()}
    usual = {
        name: default
        for name, default in vars(type(next(iter(tasks.values())))()).items()
        if isinstance(default, float) and len({getattr(x, name) for x in tasks.values()}) > 1
    }
    changes: dict[str, Any] = usual
    return {label: dataclasses.replace(x, **changes) for label, x in tasks.items()}, usual


def _seconds(runs: Sequence[RunFolder]) -> float | None:
    times = [rows[-1]["wall_time"] for run in runs if (rows := read_metrics(run.metrics_file))]
    return statistics.fmean(times) if times else None
