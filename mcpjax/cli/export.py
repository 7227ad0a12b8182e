"""Save a policy as an ONNX model, which runs without JAX."""

import importlib.util
from argparse import Namespace
from pathlib import Path

from mcpjax.cli.arguments import add_policy_arguments, writing
from mcpjax.cli.flags import Parser
from mcpjax.errors import UsageError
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
        model = to_onnx(policy.agent, policy.params)
        out.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(out, model)
    spaces = policy.agent.spaces
    print(f"{out}: from obs of size {spaces.describe()} to action of size {spaces.action_size}")
