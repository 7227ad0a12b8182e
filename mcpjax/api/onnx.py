"""`export`."""

import importlib.util
from pathlib import Path
from typing import Any

from mcpjax.api.arguments import Player, Source, computing, writing
from mcpjax.errors import UsageError, warn
from mcpjax.launch import Place
from mcpjax.storage.atomic import write_atomically
from mcpjax.storage.folder import RunFolder


def export(run: Source, out: Place, *, which: str | int = "best") -> Path:
    """Save a policy as an ONNX model in the file `out`, and give its path.

    It needs the extra `onnx`. `run` and `which` are as in `evaluate`, for one run.
    """
    player, path = Player.of(run, which), Path(out).expanduser()
    if not importlib.util.find_spec("onnx"):
        raise UsageError("Export needs mcpjax's extra 'onnx': pip install onnx onnxruntime")
    with writing(path), computing("export"):
        from mcpjax.exporting.model import to_onnx

        policy = player.load()
        model = to_onnx(policy.agent, policy.params, _robot(player.folder))
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, model)
    return path


def _robot(folder: RunFolder) -> dict[str, Any]:
    """As the policy was trained with it. A run that did not record that needs its task."""
    from mcpjax.tasks.fingerprint import fingerprint
    from mcpjax.tasks.registry import make_task

    if not (found := folder.fingerprint()):
        try:
            config = folder.config().task
            found = fingerprint(config, make_task(config, "native"))
        except UsageError as error:
            warn(f"The file will not name the actuators or their ranges. {error}")
    return {key: found[key] for key in ("actuators", "joints", "control_step") if found.get(key)}
