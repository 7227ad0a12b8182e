"""Score a policy on deterministic episodes of the reference model."""

import contextlib
import dataclasses
import json
import sys
from argparse import Namespace
from typing import get_args

from mcpjax.cli.flags import Parser, add_task_flags, given_settings
from mcpjax.config.schema import EngineName
from mcpjax.config.settings import apply
from mcpjax.config.values import Count, Seed, read_value
from mcpjax.physics.choice import resolve_engine
from mcpjax.runs.folder import RunFolder


def add_arguments(parser: Parser) -> None:
    parser.usage = "%(prog)s RUN [--episodes N] [--json] [--task.SETTING VALUE ...]"
    parser.add_argument("run", metavar="RUN", help="A run folder, or pretrained:NAME.")
    parser.add_argument("--episodes", metavar="N", default=32, help="How many; 32 by default.")
    parser.add_argument("--seed", metavar="N", default=0, help="Seeds the starts and the goals.")
    parser.add_argument(
        "--which", metavar="best|latest|STEP", default="best", help="The policy; best by default."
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
    episodes = read_value("episodes", arguments.episodes, Count)
    seed = read_value("seed", arguments.seed, Seed)
    engine = resolve_engine(read_value("engine", arguments.engine, EngineName))
    folder = RunFolder.open(arguments.run)
    config = folder.config()
    reference = dataclasses.replace(config, task=config.task.reference())
    task = apply(reference, given_settings(arguments)).task
    task.check()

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
    print(f"return  {scores['return_mean']:,.1f} +- {scores['return_std']:,.1f}")
    print(f"length  {scores['length_mean']:,.1f}")
    if scores["diverged"]:
        print(f"{scores['diverged']} episodes were cut short because the simulation blew up.")
