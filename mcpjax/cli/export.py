"""Save a policy as an ONNX model, which runs without JAX."""

import importlib.util
from argparse import Namespace
from pathlib import Path
from typing import Any

from mcpjax.cli.arguments import add_policy_arguments, writing
from mcpjax.cli.flags import Parser
from mcpjax.errors import UsageError, warn
from mcpjax.storage.atomic import write_atomically
from mcpjax.storage.folder import RunFolder


def add_arguments(parser: Parser) -> None:
    add_policy_arguments(parser)
    parser.add_argument("--onnx", metavar="FILE", required=True, help="The file to write.")


def run(arguments: Namespace) -> None:
    folder, out = RunFolder.open(arguments.run), Path(arguments.onnx).expanduser()
    if not importlib.util.find_spec("onnx"):
        raise UsageError("Export needs mcpjax's extra 'onnx': pip install onnx onnxruntime")
    with writing(out):
        from mcpjax.export.model import to_onnx
        from mcpjax.storage.policies import load_policy

        policy = load_policy(folder, arguments.which)
        model = to_onnx(policy.agent, policy.params, _robot(folder))
        out.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(out, model)
    spaces = policy.agent.spaces
    print(f"{out}: from obs of size {spaces.describe()} to action of size {spaces.action_size}")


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
