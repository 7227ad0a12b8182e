"""The commands that train, and those that describe the package and the machine."""

import os
import shlex
import sys
from argparse import Namespace
from collections.abc import Callable
from typing import get_args

from mcpjax.api.training import check_task, loading
from mcpjax.cli.flags import Parser, add_config_flags, add_task_flags, chosen_task, given_settings
from mcpjax.cli.policy_commands import POLICY_COMMANDS
from mcpjax.config.catalogue import TASKS, shipped_tasks
from mcpjax.config.recipes import GROUPS, recipe_files, recipe_summary, recipe_text
from mcpjax.config.schema import EngineName
from mcpjax.config.settings import check_general
from mcpjax.config.values import Count, Natural, read_size
from mcpjax.errors import UsageError, say
from mcpjax.physics.choice import ENGINES
from mcpjax.runs import distributed
from mcpjax.runs.folder import RunFolder, pretrained_names

Subcommand = tuple[Callable[[Parser], None], Callable[[Namespace], None]]
"""A function that adds its arguments, and one that runs it. That one's docstring is its help."""
_BORROWED = {
    "brax:NAME": "An environment from brax, such as brax:inverted_pendulum.",
    "playground:NAME": "An environment from MuJoCo Playground, such as playground:CartpoleBalance.",
}


def _train_arguments(parser: Parser) -> None:
    parser.usage = "%(prog)s RECIPE|FILE.toml [--out DIR] [--seeds COUNT] [--SETTING VALUE ...]"
    parser.add_argument(
        "recipe", metavar="RECIPE|FILE.toml", help="A recipe from `mcpjax list`, or a config file."
    )
    parser.add_argument(
        "--out",
        metavar="DIR",
        help="The run folder, which is runs/NAME by default. If it already holds a run, "
        "that run is resumed.",
    )
    parser.add_argument(
        "--seeds",
        metavar="COUNT",
        help="Train this many random seeds in one program, counting up from --seed. "
        "Each is saved in DIR/seed-N.",
    )
    parser.add_argument(
        "--sweep",
        metavar=("SETTING", "VALUE"),
        nargs="+",
        action="append",
        help="Train a run for each value, in DIR/SETTING=VALUE. Repeat the flag for a grid search.",
    )
    parser.add_argument(
        "--restart",
        action="store_true",
        help="Train from scratch. Any run in DIR is first moved to DIR/earlier/N.",
    )
    parser.add_argument(
        "--keep-weights",
        action="store_true",
        help="Restart from the latest weights of the run in DIR. "
        "Use this after you edit the reward.",
    )
    several = parser.add_argument_group("training on several hosts")
    several.add_argument(
        "--coordinator",
        metavar="HOST:PORT|auto",
        help="The address of process 0. auto asks the cluster.",
    )
    several.add_argument("--processes", metavar="N", help="The total number of processes.")
    several.add_argument(
        "--process", metavar="N", help="The index of this process, counting from 0."
    )
    add_config_flags(parser)


def _train(arguments: Namespace) -> None:
    """Train a policy, or resume an earlier run."""
    settings = given_settings(arguments)
    check_general(settings)
    seeds, processes, process = (
        None if (text := getattr(arguments, name)) is None else read_size(name, text, kind)
        for name, kind in (("seeds", Count), ("processes", Count), ("process", Natural))
    )
    # This loads JAX, which a mistake in the flags above need not wait for.
    with loading(settings):
        from mcpjax.api.launch import launch, read_requests

        anew, sweep = (arguments.restart, arguments.keep_weights), _sweep(arguments.sweep)
        requests = read_requests(arguments.recipe, arguments.out, seeds, settings, *anew, sweep)
    if arguments.coordinator is not None:
        distributed.join(arguments.coordinator, processes, process)
    elif (processes, process) != (None, None):
        raise UsageError("--processes and --process need --coordinator HOST:PORT.")
    try:
        launch(requests)
    except distributed.LostProcessError as error:
        # On an ordinary exit, JAX would wait for the process that is gone.
        print(f"mcpjax: {error}", file=sys.stderr, flush=True)
        os._exit(1)
    if sweep:
        folder = next(iter(requests)).parents[0 if seeds is None else 1]
        say(f"To rank the runs, use: mcpjax report {shlex.quote(str(folder))}")


def _sweep(flags: list[list[str]] | None) -> dict[str, list[str]] | None:
    if flags is None:
        return None
    sweep = {key.replace("-", "_"): values for key, *values in flags}
    if len(sweep) < len(flags):
        raise UsageError("--sweep names a setting twice. Give all of its values after one --sweep.")
    if not all(sweep.values()):
        raise UsageError(
            "--sweep takes a setting and then its values, as in --sweep ppo.clip 0.1 0.2."
        )
    return sweep


def _check_arguments(parser: Parser) -> None:
    parser.usage = "%(prog)s TASK [--import FILE] [--engine E] [--task.SETTING VALUE ...]"
    parser.add_argument("task", metavar="TASK", help="A task from `mcpjax list`.")
    parser.add_argument(
        "--engine",
        metavar="|".join(get_args(EngineName)),
        default="auto",
        help="The physics engine. The default is the engine that training would use.",
    )
    add_task_flags(parser)


def _check(arguments: Namespace) -> None:
    """Run a task with random actions, and report any problems with it."""
    print(check_task(arguments.task, engine=arguments.engine, **chosen_task(arguments)))


def _list(arguments: Namespace) -> None:
    """List the recipes, the tasks and the pretrained policies."""
    sections: dict[str, dict[str, str]] = {}
    for name, path in recipe_files().items():
        title = f"Recipes (mcpjax train NAME): {GROUPS[path.parent.name]}"
        sections.setdefault(title, {})[name] = recipe_summary(name)
    tasks = {name: task.summary for name, task in shipped_tasks().items()}
    tasks |= {name: str(declare().__doc__).splitlines()[0] for name, declare in TASKS.items()}
    sections["Tasks (--task.name NAME)"] = tasks | _BORROWED
    sections["Pretrained policies (mcpjax eval NAME)"] = {
        name: _origin(RunFolder.open(name)) for name in pretrained_names()
    }
    width = max(len(name) for entries in sections.values() for name in entries) + 2
    blocks = [
        "\n".join([title, *(f"  {name:<{width}}{text}" for name, text in entries.items())])
        for title, entries in sections.items()
    ]
    print("\n\n".join(blocks))


def _origin(run: RunFolder) -> str:
    return (
        f"Trained by the recipe {run.manifest()['recipe']} for {run.settings()['steps']:,} steps."
    )


def _show_arguments(parser: Parser) -> None:
    parser.add_argument("recipe", metavar="RECIPE", help="A recipe from `mcpjax list`.")


def _show(arguments: Namespace) -> None:
    """Print a recipe as a TOML file that you can edit and train from."""
    print(recipe_text(arguments.recipe), end="")


def _doctor_arguments(parser: Parser) -> None:
    parser.add_argument("--engine", choices=ENGINES, help="Test only this physics engine.")


def _doctor(arguments: Namespace) -> None:
    """Print versions and devices for a bug report, and test each engine."""
    from mcpjax.runs.doctor import diagnosis

    for line in diagnosis([arguments.engine] if arguments.engine else ENGINES):
        print(line, flush=True)


def _ptx_arguments(parser: Parser) -> None:
    parser.usage = "%(prog)s RECIPE|FILE.toml [--SETTING VALUE ...]"
    parser.add_argument(
        "recipe",
        metavar="RECIPE|FILE.toml",
        help="The recipe or config file that the other machine will train.",
    )
    add_config_flags(parser)


def _ptx(arguments: Namespace) -> None:
    """Generate a recipe's CUDA kernels for a machine without llvmlite."""
    from mcpjax.api.launch import read_requests
    from mcpjax.task.engines import make_ptx

    (request,) = read_requests(arguments.recipe, None, None, given_settings(arguments)).values()
    while True:
        config = request.new_config(has_accelerator=lambda: True)
        paths = make_ptx(config.task)
        if not (earlier := request.earlier_stage(config)):
            break
        _, request = earlier
    print(*paths, sep="\n")


COMMANDS: dict[str, Subcommand] = {
    "list": (lambda parser: None, _list),
    "show": (_show_arguments, _show),
    "check": (_check_arguments, _check),
    "train": (_train_arguments, _train),
    **POLICY_COMMANDS,
    "doctor": (_doctor_arguments, _doctor),
    "ptx": (_ptx_arguments, _ptx),
}
