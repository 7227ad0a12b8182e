"""Videos and gate plots during training. One that cannot be made does not stop the run."""

import functools
from collections.abc import Callable
from pathlib import Path

from mcpjax.agents.agent import Agent
from mcpjax.config.schema import Config
from mcpjax.errors import UsageError
from mcpjax.evaluation.trajectories import TrajectoryRecorder
from mcpjax.loggers.progress import Display
from mcpjax.rendering.defaults import STEPS
from mcpjax.rendering.video import film
from mcpjax.runner.recorder import Hook
from mcpjax.storage.atomic import write_atomically
from mcpjax.storage.folder import RunFolder
from mcpjax.storage.policies import StoredPolicy


def training_hooks(config: Config, folder: RunFolder, display: Display) -> list[Hook]:
    """Plotting libraries are imported only when a hook first draws."""

    @functools.cache
    def recorder(agent: Agent) -> TrajectoryRecorder:
        return TrajectoryRecorder(agent, config.task.reference(), STEPS)

    def video(policy: StoredPolicy, path: Path) -> None:
        episodes = recorder(policy.agent).showcase(policy.params, config.seed)
        write_atomically(path, film(recorder(policy.agent).visible_task(), episodes, ".mp4"))

    def gates(policy: StoredPolicy, path: Path) -> None:
        from mcpjax.reporting.behaviour import gate_weights
        from mcpjax.reporting.subject import Subject

        panel = gate_weights(Subject(recorder(policy.agent), policy.params))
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
                    display.warn(f"Training goes on without log.{name}_every. {error}")
            return None if failed else path

        return Hook(name, every, guarded)

    return [
        hook("video", ".mp4", config.log.video_every, video),
        hook("gates", ".png", config.log.gates_every, gates),
    ]
