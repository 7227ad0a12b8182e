"""Score a policy, or a folder of seeds, on deterministic episodes of the reference model."""

import contextlib
import json
import sys
from argparse import Namespace
from typing import Any, get_args

from mcpjax.cli.arguments import (
    add_policy_arguments,
    add_skill_argument,
    chosen_config,
    chosen_skill,
)
from mcpjax.cli.flags import Parser, add_task_flags
from mcpjax.config.limits import read_size
from mcpjax.config.schema import EngineName
from mcpjax.config.values import Seed, read_value
from mcpjax.errors import UsageError
from mcpjax.evaluation.intervals import over_seeds
from mcpjax.storage.experiments import experiments
from mcpjax.storage.folder import RunFolder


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
    seed = None if arguments.seed is None else read_value("seed", arguments.seed, Seed)
    skill = chosen_skill(arguments)
    engine = read_value("engine", arguments.engine, EngineName)
    folders = _runs(arguments.run)
    configs = [chosen_config(folder, arguments) for folder in folders]
    engine = configs[0].task.engine or engine
    usual = configs[0].eval_episodes if configs[0].discovers else 32
    episodes = usual if arguments.episodes is None else read_size("episodes", arguments.episodes)

    # Whatever a library prints must not end up in the JSON.
    with contextlib.redirect_stdout(sys.stderr):
        from mcpjax.compile_cache import use_compile_cache
        from mcpjax.evaluation.evaluators import UNSEEN, make_evaluator
        from mcpjax.evaluation.fit import warn_if_changed
        from mcpjax.storage.policies import load_policy
        from mcpjax.tasks.registry import choose_engine

        use_compile_cache()
        warn_if_changed(folders[0])
        if engine != "native":
            choice = choose_engine(configs[0].task, engine)
            engine = choice.engine
            if choice.failures or choice.caveat:
                print(choice)
        seed = UNSEEN if seed is None else seed
        policies = [load_policy(folder, arguments.which) for folder in folders]
        each = [
            make_evaluator(config, policy.agent, engine, episodes, skill)(policy.params, seed)
            for config, policy in zip(configs, policies, strict=True)
        ]

    scores = each[0] if len(each) == 1 else over_seeds([c.seed for c in configs], each)
    if arguments.json:
        # JSON has no NaN or infinity, so those become null.
        print(json.dumps(json.loads(json.dumps(scores), parse_constant=lambda _: None)))
        return
    what = f" at step {policies[0].step:,}: " if len(each) == 1 else f": {len(each)} seeds, each "
    print(f"{arguments.run}{what}{episodes} episodes on the {engine} engine")
    _print_scores(scores)


def _runs(run: str) -> list[RunFolder]:
    found, *others = experiments([run])
    if others:
        raise UsageError(
            f"The runs in {run} differ in more than their seed, as {found.runs[0].path.name} and "
            f"{others[0].runs[0].path.name} do. Give one of them."
        )
    return found.runs


def _print_scores(scores: dict[str, Any]) -> None:
    hidden = ("return_std", "episodes", "diverged", "intervals", "seeds")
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
