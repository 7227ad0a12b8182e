"""Plot how runs learnt and how their policies behave, on one HTML page."""

from argparse import Namespace

from mcpjax.api.reports import report
from mcpjax.cli.arguments import add_which_argument, default_output
from mcpjax.cli.flags import Parser


def add_arguments(parser: Parser) -> None:
    parser.usage = "%(prog)s RUN [RUN ...] [--out DIR] [--formats pdf svg]"
    parser.add_argument(
        "runs",
        metavar="RUN",
        nargs="+",
        help="A run folder, a folder of them, or pretrained:NAME. Seeds are drawn as one band.",
    )
    parser.add_argument(
        "--out",
        metavar="DIR",
        help="For index.html, the PNGs and their CSVs: RUN/report for one RUN, else report.",
    )
    parser.add_argument(
        "--formats", metavar="pdf|svg", nargs="+", default=(), help="Save the figures so too."
    )
    add_which_argument(parser)


def run(arguments: Namespace) -> None:
    first, *others = arguments.runs
    out = arguments.out or ("report" if others else default_output(first, "report"))
    print(report(*arguments.runs, out=out, formats=arguments.formats, which=arguments.which).path)
