"""Plot how runs learnt and how their policies behave, on one HTML page."""

from argparse import Namespace
from pathlib import Path

from mcpjax.cli.arguments import default_output, writing
from mcpjax.cli.flags import Parser
from mcpjax.storage.experiments import experiments


def add_arguments(parser: Parser) -> None:
    parser.add_argument(
        "runs",
        metavar="RUN",
        nargs="+",
        help="A run folder, a folder of them, or pretrained:NAME. Seeds are drawn as one band.",
    )
    parser.add_argument(
        "--out",
        metavar="DIR",
        help="Where index.html and the PNGs go: RUN/report for one RUN, else report.",
    )


def run(arguments: Namespace) -> None:
    found, (first, *others) = experiments(arguments.runs), arguments.runs
    default = Path("report") if others else default_output(first, found[0].runs[0], "report")
    out = Path(arguments.out or default).expanduser()
    with writing(out, folder=True):
        from mcpjax.compile_cache import use_compile_cache
        from mcpjax.report.page import write_report

        use_compile_cache()
        page = write_report(found, out)
    print(page)
