"""Score a policy on deterministic episodes of the reference model."""

import contextlib
import json
import sys
from argparse import Namespace
from typing import get_args

from mcpjax.cli.arguments import add_policy_arguments, chosen_task
from mcpjax.cli.flags import Parser, add_task_flags
from mcpjax.config.schema import EngineName
from mcpjax.config.values import Count, Seed, read_value
from mcpjax.physics.choice import resolve_engine
from mcpjax.runs.folder import RunFolder


def add_arguments(parser: Parser) -> None:
    parser.usage = "%(prog)s RUN [--episodes N] [--json] [--task.SETTING VALUE ...]"
    add_policy_arguments(parser)
    parser.add_argument("--episodes", metavar="N", default=32, help="How many; 32 by default.")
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
    episodes = read_value("episodes", arguments.episodes, Count)
    seed = read_value("seed", arguments.seed, Seed)
    engine = resolve_engine(read_value("engine", arguments.engine, EngineName))
    folder = RunFolder.open(arguments.run)
    task = chosen_task(folder, arguments)

    # Whatever a library prints must not end up in the JSON.
    with contextlib.redirect_stdout(sys.stderr):
        from mcpjax.runs.compile_cache import use_compile_cache
        from mcpjax.runs.scoring import Scorer
        from mcpjax.runs.stored_policy import load_policy

        use_compile_cache()
        policy = load_policy(folder, arguments.which)
        scores = Scorer(policy.agent, task, engine, episodes)(policy.params, seed)

    if arguments.json:
        print(json.dumps(scores))
        return
    print(f"{arguments.run} at step {policy.step:,}: {episodes} episodes on the {engine} engine")
    for name in (key.removesuffix("_mean") for key in scores if key.endswith("_mean")):
        spread = f" +- {scores['return_std']:,.1f}" if name == "return" else ""
        print(f"{name:<10}{scores[f'{name}_mean']:,.1f}{spread}")
    if scores["diverged"]:
        print(f"{scores['diverged']} episodes were cut short because the simulation blew up.")
