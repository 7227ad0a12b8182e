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
    """Describe the robot as the policy was trained with it. An older run needs its task."""
    from mcpjax.evaluation.fit import changes
    from mcpjax.tasks.fingerprint import driven_parts, fingerprint
    from mcpjax.tasks.registry import make_task

    if not ((found := folder.fingerprint()) and driven_parts(found)):
        try:
            config = folder.config().task
            now = fingerprint(config, make_task(config, "native"))
            # The code of networks and objectives is no part of the task.
            code = {k: x for k, x in found.get("code", {}).items() if not k.startswith("the ")}
            given = [f"task.{name}" for name in now["settings"]]
            if found and changes(found | {"code": code}, now, given):
                raise UsageError("The task has been edited since the run was trained.")
            found = now
        except UsageError as error:
            warn(f"The file leaves out what the run did not record about its robot. {error}")
            # Such a run recorded the first keyframe, which a user's task need not be built around.
            for joint in found.get("joints", ()) if "model" in found else ():
                del joint["home"]
    return {key: found[key] for key in ("actuators", "joints", "control_step") if found.get(key)}
