"""Film a policy as a GIF or an MP4, or save an interactive HTML replay."""

from argparse import Namespace
from pathlib import Path
from typing import Annotated

from mcpjax.cli.arguments import (
    add_policy_arguments,
    add_skill_argument,
    chosen_config,
    chosen_skill,
    default_output,
    writing,
)
from mcpjax.cli.flags import Parser, add_task_flags
from mcpjax.config.limits import read_size
from mcpjax.config.values import Bounds, Seed, read_value
from mcpjax.errors import UsageError
from mcpjax.render.defaults import STEPS
from mcpjax.storage.folder import RunFolder

Pixels = Annotated[int, Bounds(64, 4096)]


def add_arguments(parser: Parser) -> None:
    parser.usage = "%(prog)s RUN [--out FILE.gif|.mp4|.html] [--task.SETTING VALUE ...]"
    add_policy_arguments(parser)
    parser.add_argument(
        "--out", metavar="FILE", help="Its ending chooses the kind; RUN/video.gif by default."
    )
    parser.add_argument(
        "--steps", metavar="N", default=STEPS, help=f"The most steps; {STEPS} by default."
    )
    parser.add_argument("--seed", metavar="N", default=0, help="Seeds the start and the goal.")
    parser.add_argument("--size", metavar="N", nargs=2, help="Width and height, in pixels.")
    add_skill_argument(parser, "by default all are shown side by side")
    add_task_flags(parser)


def run(arguments: Namespace) -> None:
    steps, seed = read_size("steps", arguments.steps), read_value("seed", arguments.seed, Seed)
    size = arguments.size and read_value("size", arguments.size, tuple[Pixels, ...])
    folder = RunFolder.open(arguments.run)
    config, skill = chosen_config(folder, arguments), chosen_skill(arguments)
    out = Path(arguments.out or default_output(arguments.run, folder, "video.gif")).expanduser()
    if out.suffix.lower() not in (".gif", ".mp4", ".html"):
        raise UsageError(f"--out must end in .gif, .mp4 or .html, and {out} does not.")
    if out.suffix.lower() == ".html" and config.discovers and skill is None:
        raise UsageError(
            "A replay shows one skill. Give --skill N, or a .gif or .mp4 for them all."
        )
    with writing(out):
        from mcpjax.compile_cache import use_compile_cache
        from mcpjax.evaluation.fit import warn_if_changed
        from mcpjax.evaluation.trajectories import TrajectoryRecorder
        from mcpjax.render.replay import write_replay
        from mcpjax.render.video import write_video
        from mcpjax.storage.policies import load_policy

        use_compile_cache()
        warn_if_changed(folder)
        policy = load_policy(folder, arguments.which)
        recorder = TrajectoryRecorder(policy.agent, config.task, steps)
        scene, episodes = recorder.visible_task(), recorder.showcase(policy.params, seed, skill)
        out.parent.mkdir(parents=True, exist_ok=True)
        if out.suffix.lower() == ".html":
            write_replay(scene, episodes[0], out)
        else:
            write_video(scene, episodes, out, size)
    shown = f"{len(episodes)} skills" if episodes[1:] else f"return {episodes[0].reward.sum():,.0f}"
    print(f"{out}: {max(len(episode.reward) for episode in episodes)} steps, {shown}")
