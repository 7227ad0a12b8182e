"""The commands that take a trained policy."""

import contextlib
import json
import sys
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any, get_args

from mcpjax.api.outputs import export, render, report, view
from mcpjax.api.playing import score
from mcpjax.cli.flags import Parser, add_task_flags, chosen_task
from mcpjax.config.schema import EngineName
from mcpjax.config.values import read_value
from mcpjax.errors import say
from mcpjax.reports.rendering import CAMERAS, STEPS


def _eval_arguments(parser: Parser) -> None:
    parser.usage = "%(prog)s RUN [--episodes N] [--json] [--task.SETTING VALUE ...]"
    add_policy_arguments(parser)
    parser.add_argument(
        "--episodes",
        metavar="N",
        help="The number of episodes. The default is 32, but a skill policy plays as many "
        "as in its evaluations during training.",
    )
    add_skill_argument(parser, "By default the episodes cycle through all skills")
    parser.add_argument(
        "--seed",
        metavar="N",
        help="The random seed of the start states and goals. The default is a held-out seed, "
        "which training never uses.",
    )
    parser.add_argument(
        "--engine",
        metavar="|".join(get_args(EngineName)),
        default="native",
        help="The physics engine. The default is native (MuJoCo C), even if you have a GPU.",
    )
    parser.add_argument(
        "--json", action="store_true", help="Print only the metrics, as one JSON object."
    )
    add_task_flags(parser)


def _eval(arguments: Namespace) -> None:
    """Evaluate a policy, or a folder of seeds, with deterministic actions."""
    which = arguments.run, arguments.which, arguments.episodes, arguments.seed
    # Whatever a library prints must not end up in the JSON.
    with contextlib.redirect_stdout(sys.stderr):
        skill, task = chosen_skill(arguments), chosen_task(arguments)
        scores, about = score(*which, skill, arguments.engine, task)
    if arguments.json:
        # JSON has no NaN or infinity, so those become null.
        print(json.dumps(json.loads(json.dumps(scores), parse_constant=lambda _: None)))
    else:
        print(f"{arguments.run}{about}")
        _print_scores(scores)


def _print_scores(scores: dict[str, Any]) -> None:
    hidden = ("return_std", "episodes", "diverged", "overflowed", "intervals", "seeds")
    labels = {f"{key.partition('=')[0]}_mean" for key in scores if "=" in key}
    shown = (key for key in scores if not (key in hidden or key in labels or "=" in key))
    names = {key: key.removesuffix("_mean") for key in shown}
    for key, name in names.items():
        figure = scores[key]
        digits = 0 if isinstance(figure, int) else 2 if abs(figure) < 10 else 1
        spread = f" +- {scores['return_std']:,.1f}" if name == "return" else ""
        if "intervals" in scores:
            low, high = scores["intervals"][key]
            spread = f"  (95% interval {low:,.{digits}f} to {high:,.{digits}f})"
        print(f"{name:<{max(map(len, names.values())) + 2}}{figure:,.{digits}f}{spread}")
    groups: dict[str, dict[str, float]] = {}
    for group, _, key in (x.partition("/") for x in scores if "=" in x):
        if key == "episodes" or key not in hidden:
            groups.setdefault(group, {})[key.removesuffix("_mean")] = scores[f"{group}/{key}"]
    if groups:
        rows = [[group, *(f"{x:.4g}" for x in own.values())] for group, own in groups.items()]
        print("", *_aligned([["", *next(iter(groups.values()))], *rows]), sep="\n")
    if scores["diverged"]:
        print(f"{scores['diverged']} episodes ended early on a divergence or a NaN.")
    if scores["overflowed"]:
        print(
            f"{scores['overflowed']} episodes lost contacts, because the engine's contact buffer "
            "was full."
        )


def _aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _report_arguments(parser: Parser) -> None:
    parser.usage = "%(prog)s RUN [RUN ...] [--out DIR] [--formats pdf svg]"
    parser.add_argument(
        "runs",
        metavar="RUN",
        nargs="+",
        help="A run folder, a folder of runs, or pretrained:NAME. Runs that differ only in "
        "their random seed are plotted as one line with a band.",
    )
    parser.add_argument(
        "--out",
        metavar="DIR",
        help="The folder for index.html, the plots and their data as CSV. The default is "
        "RUN/report for one run, and ./report for several.",
    )
    parser.add_argument(
        "--formats",
        metavar="pdf|svg",
        nargs="+",
        default=(),
        help="Also save the plots in these formats, besides PNG.",
    )
    add_which_argument(parser)


def _report(arguments: Namespace) -> None:
    """Plot learning curves and the policies' behaviour on one HTML page."""
    first, *others = arguments.runs
    out = arguments.out or ("report" if others else default_output(first, "report"))
    made = report(*arguments.runs, out=out, formats=arguments.formats, which=arguments.which)
    if made.ranking:
        from mcpjax.reports.ranking import ranking_cells

        columns = [x for x in zip(*ranking_cells(made.ranking), strict=True) if any(x[1:])]
        for line in _aligned(list(zip(*columns, strict=True))):
            say(line)
    print(made.path)


def _render_arguments(parser: Parser) -> None:
    parser.usage = "%(prog)s RUN [--out FILE.gif|.mp4|.html] [--task.SETTING VALUE ...]"
    add_policy_arguments(parser)
    parser.add_argument(
        "--out",
        metavar="FILE",
        help="The file to write, which must end in .gif, .mp4 or .html. "
        "The default is RUN/video.gif, or NAME-video.gif for pretrained:NAME.",
    )
    parser.add_argument(
        "--steps",
        metavar="N",
        default=STEPS,
        help=f"The largest number of control steps to record. The default is {STEPS}.",
    )
    add_scene_arguments(parser)
    parser.add_argument(
        "--size", metavar="N", nargs=2, help="The video's width and height, in pixels."
    )
    parser.add_argument(
        "--overlay",
        metavar="true|false",
        nargs="?",
        const=True,
        default=True,
        help="Draw the time, the skill and the gate's weights on the video. The default is true.",
    )
    add_skill_argument(parser, "By default all skills are shown side by side")
    add_task_flags(parser)


def _render(arguments: Namespace) -> None:
    """Record a policy as a GIF, an MP4 or an interactive HTML replay."""
    out = arguments.out or default_output(arguments.run, "video.gif")
    names = ("which", "steps", "seed", "size", "camera", "overlay")
    options = {name: getattr(arguments, name) for name in names}
    skill, task = chosen_skill(arguments), chosen_task(arguments)
    print(render(arguments.run, out, skill=skill, task=task, **options))


def _view_arguments(parser: Parser) -> None:
    parser.usage = "%(prog)s RUN [--camera NAME] [--task.SETTING VALUE ...]"
    add_policy_arguments(parser)
    add_scene_arguments(parser)
    add_skill_argument(parser, "By default the episodes cycle through all skills")
    add_task_flags(parser)


def _view(arguments: Namespace) -> None:
    """Play a policy in MuJoCo's viewer. Space pauses, and arrows steer a joystick task."""
    skill, task = chosen_skill(arguments), chosen_task(arguments)
    view(arguments.run, arguments.which, arguments.seed, arguments.camera, skill, task)


def _export_arguments(parser: Parser) -> None:
    parser.usage = "%(prog)s RUN --onnx FILE"
    add_policy_arguments(parser)
    parser.add_argument("--onnx", metavar="FILE", required=True, help="The ONNX file to write.")


def _export(arguments: Namespace) -> None:
    """Export a policy as an ONNX model, which runs without JAX."""
    out = export(arguments.run, arguments.onnx, which=arguments.which)
    from mcpjax.agents.onnx import describe

    print(f"Saved {out}.\n{describe(out)}")


def add_policy_arguments(parser: Parser) -> None:
    parser.add_argument("run", metavar="RUN", help="A run folder, or pretrained:NAME.")
    add_which_argument(parser)


def add_which_argument(parser: Parser) -> None:
    parser.add_argument(
        "--which",
        metavar="best|latest|STEP",
        default="best",
        help="Which of the run's policies to use: the best in evaluation (the default), "
        "the latest, or the one that was saved at a given step.",
    )


def add_scene_arguments(parser: Parser) -> None:
    parser.add_argument(
        "--seed", metavar="N", default=0, help="The random seed of the start state and the goal."
    )
    parser.add_argument(
        "--camera",
        metavar="NAME",
        help=f"The name of a camera in the model, or one of {', '.join(CAMERAS)}.",
    )


def add_skill_argument(parser: Parser, otherwise: str) -> None:
    parser.add_argument(
        "--skill",
        metavar="N",
        help=f"For a skill policy, the skill to play, counting from 0. {otherwise}.",
    )


def chosen_skill(arguments: Namespace) -> int | None:
    return None if arguments.skill is None else int(read_value("skill", arguments.skill, int))


def default_output(run: str, name: str) -> Path:
    """In the run's folder; for a pretrained policy, which is read-only, in the present one."""
    shipped = run.removeprefix("pretrained:")
    return Path(run, name) if shipped == run else Path(f"{shipped}-{name}")


POLICY_COMMANDS = {
    "eval": (_eval_arguments, _eval),
    "report": (_report_arguments, _report),
    "render": (_render_arguments, _render),
    "view": (_view_arguments, _view),
    "export": (_export_arguments, _export),
}
