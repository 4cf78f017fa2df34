"""``glioma-bundles review OUT``."""

import argparse
import logging

from glioma_common.commands.options import spellings
from glioma_common.commands.startup import quick_imports
from glioma_common.storage.paths import existing_path

DEFAULT_PORT = 8642  # a browser remembers the reviewer's name for each port


def add_command(commands: argparse._SubParsersAction) -> None:
    parser = commands.add_parser(
        "review",
        help="review and correct the masks in your browser",
        description="Open an output folder's review page, for this computer only. Changes are saved at once.",
        allow_abbrev=False,
    )
    parser.add_argument("output_dir", metavar="OUT", help="the output folder of glioma-bundles segment")
    parser.add_argument(
        "--port", type=_port, default=DEFAULT_PORT, metavar="N", help=f"by default {DEFAULT_PORT}; 0 takes a free one"
    )
    parser.add_argument(
        *spellings("open_browser"),
        type=str.lower,
        choices=["true", "false"],
        default="true",
        help="false only prints the address",
    )
    parser.set_defaults(run=review)


def review(arguments: argparse.Namespace) -> None:
    folder = existing_path("OUT", arguments.output_dir)

    with quick_imports():
        from glioma_common.server.serve import serve

    logging.basicConfig(format="%(message)s")
    serve(folder, arguments.port, arguments.open_browser == "true")


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError(f"'{text}' is not a number from 0 to 65535")
    return int(text)
