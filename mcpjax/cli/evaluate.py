"""Score a policy, or a folder of seeds, on deterministic episodes of the reference model."""

import contextlib
import json
import sys
from argparse import Namespace
from typing import Any, get_args

from mcpjax.api.playing import score
from mcpjax.cli.arguments import add_policy_arguments, add_skill_argument, chosen_skill, chosen_task
from mcpjax.cli.flags import Parser, add_task_flags
from mcpjax.config.schema import EngineName


def add_arguments(parser: Parser) -> None:
    parser.usage = "%(prog)s RUN [--episodes N] [--json] [--task.SETTING VALUE ...]"
    add_policy_arguments(parser)
    parser.add_argument(
        "--episodes", metavar="N", help="How many; by default 32, and for skills as in training."
    )
    add_skill_argument(parser, "by default the episodes take them in turn")
    parser.add_argument(
        "--seed",
        metavar="N",
        help="Seeds the starts and goals; by default, none that training had.",
    )
    parser.add_argument(
        "--engine",
        metavar="|".join(get_args(EngineName)),
        default="native",
        help="The physics; native by default, on any device.",
    )
    parser.add_argument("--json", action="store_true", help="Print one JSON object and no more.")
    add_task_flags(parser)


def run(arguments: Namespace) -> None:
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
    names = {key: key.removesuffix("_mean") for key in scores if key not in hidden}
    for key, name in names.items():
        figure = scores[key]
        digits = 0 if isinstance(figure, int) else 2 if abs(figure) < 10 else 1
        spread = f" +- {scores['return_std']:,.1f}" if name == "return" else ""
        if "intervals" in scores:
            low, high = scores["intervals"][key]
            spread = f"  (95% interval {low:,.{digits}f} to {high:,.{digits}f})"
        print(f"{name:<{max(map(len, names.values())) + 2}}{figure:,.{digits}f}{spread}")
    if scores["diverged"]:
        print(f"{scores['diverged']} episodes were cut short by a blow-up or a NaN.")
    if scores["overflowed"]:
        print(f"{scores['overflowed']} episodes lost contacts, for which the engine had no room.")
