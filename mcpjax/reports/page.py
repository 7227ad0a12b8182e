"""One HTML page that needs no other file, and beside it its figures and their data."""

import base64
import html
import math
import re
from collections.abc import Callable, Sequence

from mcpjax.agents.player import Player
from mcpjax.config.files import read_text
from mcpjax.errors import EditedTask, warn
from mcpjax.methods import scheme_of
from mcpjax.reports.behaviour import PANELS
from mcpjax.reports.curves import histories, logged
from mcpjax.reports.figures import Panel, as_csv
from mcpjax.reports.ranking import new_scores, ranking, ranking_block, ranking_cells, trained
from mcpjax.reports.rendering import HAZARD_STEPS, STEPS
from mcpjax.reports.safety import cost_against_return
from mcpjax.reports.spread import measure_spread, states_by_run, states_by_skill
from mcpjax.reports.subject import PolicyOf, Subject
from mcpjax.runs.edits import refuse_edited_task
from mcpjax.runs.experiments import Experiment, interval
from mcpjax.runs.files import read_metrics
from mcpjax.runs.folder import RunFolder
from mcpjax.runs.policies import best_score
from mcpjax.runs.progress import brief

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; max-width: 1020px; margin: 2em auto; padding: 0 1em }
img { max-width: 100% } figure { margin: 1.5em 0 } figcaption, summary { color: #555 }
table { border-collapse: collapse } th, td { padding: .2em .8em; text-align: right }
tr { border-bottom: 1px solid #ddd } th:first-child, td:first-child { text-align: left }
"""
_COLUMNS = ("run", "seed", "task", "engine", "steps", "earlier steps", "seconds", "best score")


class Page:
    """Every figure is drawn here, so that nothing is written until all can be."""

    def __init__(self, experiments: Sequence[Experiment], policy_of: PolicyOf) -> None:
        self.panels: dict[str, Panel] = {}
        self.title = ", ".join(experiment.label for experiment in experiments)
        listed = [[each.label, *_figures(run)] for each in experiments for run in each.runs]
        self._parts: list[str | Panel] = [_text("h1", self.title), _table([_COLUMNS, *listed])]
        runs = histories(experiments)
        unplayed = {x.label: why for x in experiments if (why := _why_unplayed(x.runs[0]))}
        played = [experiment for experiment in experiments if experiment.label not in unplayed]
        self.ranking, how = ranking(played, policy_of)
        if self.ranking:
            ranked = _text("h2", "Ranking"), _table(ranking_cells(self.ranking)), _text("p", how)
            self._parts[1:1] = [*ranked, _text("h2", "Runs")]
        else:
            self._parts += [_over_seeds(experiment, policy_of) for experiment in played]
        spreads = [
            None if x.label in unplayed else measure_spread(x, policy_of) for x in experiments
        ]
        self._add([*logged(runs), cost_against_return(runs)])
        self._add([states_by_run([spread for spread in spreads if spread])])
        for number, (experiment, spread) in enumerate(zip(experiments, spreads, strict=True), 1):
            prefix = f"{number}-{_slug(experiment.label)}-" if len(experiments) > 1 else ""
            run, why = experiment.runs[0], unplayed.get(experiment.label, "")
            about, panels = (why, []) if why else _behaviour(run, policy_of)
            self._parts += [_text("h2", experiment.label), _text("p", about)]
            self._add([*panels, states_by_skill(spread)], prefix)
            settings = _text("summary", "config.toml"), _text("pre", read_text(run.config_file))
            self._parts.append(_tag("details", *settings))

    def files(self, kinds: Sequence[str]) -> dict[str, bytes]:
        files: dict[str, bytes] = {}
        for name, panel in self.panels.items():
            files |= {f"{name}.{kind}": panel.figure.encoded(kind) for kind in {"png", *kinds}}
            files[f"{name}.csv"] = as_csv(panel.data)
        if self.ranking:
            files["ranking.csv"] = as_csv([ranking_block(row) for row in self.ranking])
        head = _tag("meta", charset="utf-8") + _text("title", self.title) + _tag("style", _STYLE)
        body = self.body(lambda panel: files[f"{panel.name}.png"])
        page = "<!doctype html>" + _tag("html", _tag("head", head), _tag("body", body), lang="en")
        return files | {"index.html": page.encode(errors="replace")}

    def body(self, png: Callable[[Panel], bytes] = lambda x: x.figure.encoded("png")) -> str:
        def shown(panel: Panel) -> str:
            source = f"data:image/png;base64,{base64.b64encode(png(panel)).decode()}"
            image = _tag("img", src=source, alt=panel.name)
            return _tag("figure", image, _text("figcaption", panel.caption))

        return "".join(x if isinstance(x, str) else shown(x) for x in self._parts)

    def _add(self, panels: Sequence[Panel | None], prefix: str = "") -> None:
        for panel in filter(None, panels):
            named = panel._replace(name=prefix + panel.name)
            self.panels[named.name] = named
            self._parts.append(named)


def _why_unplayed(run: RunFolder) -> str:
    """Return why the page shows only the run's recorded curves, or nothing if its policy plays."""
    try:
        refuse_edited_task(run)
    except EditedTask as error:
        warn(why := f"{error.changes}\nThe report shows its curves, but does not run its policy.")
        return why
    return ""


def _behaviour(run: RunFolder, policy_of: PolicyOf) -> tuple[str, list[Panel | None]]:
    if not any(run.policies.glob("*.npz")):
        return "This run has no policy yet.", []
    config, policy = run.config(), policy_of(run)
    steps = HAZARD_STEPS if config.task.has_cost else STEPS
    subject = Subject(Player.on(policy.agent, config.task.reference()), policy.params, steps)
    about = f"The policy of seed {config.seed}, from step {policy.step:,}."
    return about, [panel(subject) for panel in PANELS]


def _table(rows: Sequence[Sequence[str]]) -> str:
    """The first row has the names. A column with no entry is left out."""
    columns = [column for column in zip(*rows, strict=True) if any(column[1:])]
    names, *cells = zip(*columns, strict=True)
    header = _tag("tr", *(_text("th", name) for name in names))
    return _tag("table", header, *(_tag("tr", *(_text("td", x) for x in row)) for row in cells))


def _over_seeds(experiment: Experiment, policy_of: PolicyOf) -> str:
    if len(runs := trained(experiment)) < 2:
        return ""
    episodes = scheme_of(config := runs[0].config()).eval_episodes
    scores = new_scores(runs, policy_of, config.task.reference(), episodes)
    mean, low, high = map(brief, (sum(scores) / len(scores), *interval(scores)))
    return _text(
        "p",
        f"{experiment.label}: a mean score of {mean} over {len(scores)} seeds, with a 95% interval "
        f"of {low} to {high}. Each seed was evaluated on {episodes} new episodes.",
    )


def _figures(run: RunFolder) -> list[str]:
    config, manifest, rows = run.config(), run.manifest(), read_metrics(run.metrics_file)
    last = rows[-1] if rows else {}
    best = score if math.isfinite(score := best_score(run)) else None
    numbers = last.get("step"), run.earlier_steps() or None, last.get("wall_time"), best
    names = str(config.seed), config.task.name, str(manifest.get("engine", ""))
    return [*names, *("" if x is None else brief(x) for x in numbers)]


def _slug(label: str) -> str:
    return re.sub(r"[^\w.]+", "-", label).strip("-")[:40]


def _text(name: str, text: str) -> str:
    """The one way that text gets into the page."""
    return _tag(name, html.escape(text))


def _tag(name: str, *markup: str, **attributes: str) -> str:
    opening = "".join(f' {key}="{html.escape(value)}"' for key, value in attributes.items())
    return f"<{name}{opening}>" + ("".join(markup) + f"</{name}>\n" if markup else "")
