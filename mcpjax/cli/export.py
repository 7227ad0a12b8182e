"""Save a policy as an ONNX model, which runs without JAX."""

from argparse import Namespace

from mcpjax.api.onnx import export
from mcpjax.cli.arguments import add_policy_arguments
from mcpjax.cli.flags import Parser
from mcpjax.storage.folder import RunFolder


def add_arguments(parser: Parser) -> None:
    parser.usage = "%(prog)s RUN --onnx FILE"
    add_policy_arguments(parser)
    parser.add_argument("--onnx", metavar="FILE", required=True, help="The file to write.")


def run(arguments: Namespace) -> None:
    out = export(arguments.run, arguments.onnx, which=arguments.which)
    from mcpjax.storage.policies import load_agent

    spaces = load_agent(RunFolder.open(arguments.run)).spaces
    print(f"{out}: from obs of size {spaces.describe()} to action of size {spaces.action_size}")
