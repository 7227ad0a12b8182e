"""Videos and gate plots during training. One that cannot be made does not stop the run."""

import functools
from collections.abc import Callable
from pathlib import Path

from mcpjax.agents.agent import Agent, StoredPolicy
from mcpjax.agents.player import Player
from mcpjax.config.schema import Config
from mcpjax.errors import UsageError
from mcpjax.reports.rendering import STEPS
from mcpjax.reports.rendering.camera import film
from mcpjax.runs.files import write_atomically
from mcpjax.runs.folder import RunFolder
from mcpjax.runs.progress import Display
from mcpjax.runs.recorder import Hook


def training_hooks(config: Config, folder: RunFolder, display: Display) -> list[Hook]:
    """Plotting libraries are imported only when a hook first draws."""

    @functools.cache
    def player(agent: Agent) -> Player:
        return Player.on(agent, config.task.reference())

    def video(policy: StoredPolicy, path: Path) -> None:
        episodes = player(policy.agent).showcase(policy.params, config.seed, STEPS)
        write_atomically(path, film(player(policy.agent).scene(), episodes, ".mp4"))

    def gates(policy: StoredPolicy, path: Path) -> None:
        from mcpjax.reports.behaviour import gate_weights
        from mcpjax.reports.subject import Subject

        panel = gate_weights(Subject(player(policy.agent), policy.params, STEPS))
        assert panel, "the config refuses gate plots without a gate"
        write_atomically(path, panel.figure.encoded("png"))

    def hook(
        name: str, suffix: str, every: int, draw: Callable[[StoredPolicy, Path], None]
    ) -> Hook:
        failed = False

        def guarded(policy: StoredPolicy) -> Path | None:
            nonlocal failed
            path = folder.media / f"{name}-{policy.step}{suffix}"
            if not failed:
                try:
                    folder.media.mkdir(exist_ok=True)
                    draw(policy, path)
                except UsageError as error:
                    failed = True
                    display.warn(f"Training continues without log.{name}_every. {error}")
            return None if failed else path

        return Hook(name, every, guarded)

    return [
        hook("video", ".mp4", config.log.video_every, video),
        hook("gates", ".png", config.log.gates_every, gates),
    ]
