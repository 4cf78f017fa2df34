"""The ``glioma-bundles`` command."""

import argparse
import sys
from pathlib import Path

from glioma_common import __version__
from glioma_common.errors import InputError


def main() -> None:
    parser = argparse.ArgumentParser(prog="glioma-bundles", description="Share the glioma bundles.")
    parser.add_argument("--version", action="version", version=__version__)
    export = parser.add_subparsers(required=True).add_parser("export", help="write self-contained bundles")
    export.add_argument("folder", type=Path, metavar="DIR", help="where the bundles go")
    export.add_argument("--zip", action="store_true", help="write model zoo archives instead of folders")
    export.add_argument("--model_dir", type=Path, metavar="RUN", help="pack this run's weights, in its own bundle")
    arguments = parser.parse_args()

    from glioma_common.export import export_bundles  # imports MONAI, which --help should not wait for

    try:
        for path in export_bundles(arguments.folder, model_dir=arguments.model_dir, as_zip=arguments.zip):
            print(path)
    except (InputError, OSError) as error:
        sys.exit(f"Error: {error}")
