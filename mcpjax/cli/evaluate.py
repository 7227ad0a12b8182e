"""Score a policy on deterministic episodes of the reference model."""

import contextlib
import json
import sys
from argparse import Namespace
from typing import get_args

from mcpjax.cli.arguments import (
    add_policy_arguments,
    add_skill_argument,
    chosen_config,
    chosen_skill,
)
from mcpjax.cli.flags import Parser, add_task_flags
from mcpjax.config.schema import EngineName
from mcpjax.config.values import Count, Seed, read_value
from mcpjax.physics.choice import resolve_engine
from mcpjax.runs.folder import RunFolder


def add_arguments(parser: Parser) -> None:
    parser.usage = "%(prog)s RUN [--episodes N] [--json] [--task.SETTING VALUE ...]"
    add_policy_arguments(parser)
    parser.add_argument(
        "--episodes", metavar="N", help="How many; by default 32, and for skills as in training."
    )
    add_skill_argument(parser, "by default the episodes take them in turn")
    parser.add_argument("--seed", metavar="N", default=0, help="Seeds the starts and the goals.")
    parser.add_argument(
        "--engine",
        metavar="|".join(get_args(EngineName)),
        default="native",
        help="The physics; native by default, on any device.",
    )
    parser.add_argument("--json", action="store_true", help="Print one JSON object and no more.")
    add_task_flags(parser)


def run(arguments: Namespace) -> None:
    seed, skill = read_value("seed", arguments.seed, Seed), chosen_skill(arguments)
    engine = resolve_engine(read_value("engine", arguments.engine, EngineName))
    folder = RunFolder.open(arguments.run)
    config = chosen_config(folder, arguments)
    usual = config.eval_episodes if config.discovers else 32
    episodes = read_value("episodes", arguments.episodes or usual, Count)

    # Whatever a library prints must not end up in the JSON.
    with contextlib.redirect_stdout(sys.stderr):
        from mcpjax.runs.compile_cache import use_compile_cache
        from mcpjax.runs.scorers import make_scorer
        from mcpjax.runs.stored_policy import load_policy

        use_compile_cache()
        policy = load_policy(folder, arguments.which)
        scores = make_scorer(config, policy.agent, engine, episodes, skill)(policy.params, seed)

    if arguments.json:
        print(json.dumps(scores))
        return
    print(f"{arguments.run} at step {policy.step:,}: {episodes} episodes on the {engine} engine")
    hidden = ("return_std", "episodes", "diverged")
    shown = {key.removesuffix("_mean"): x for key, x in scores.items() if key not in hidden}
    for name, figure in shown.items():
        spread = f" +- {scores['return_std']:,.1f}" if name == "return" else ""
        digits = 0 if isinstance(figure, int) else 2 if abs(figure) < 10 else 1
        print(f"{name:<{max(map(len, shown)) + 2}}{figure:,.{digits}f}{spread}")
    if scores["diverged"]:
        print(f"{scores['diverged']} episodes were cut short because the simulation blew up.")
