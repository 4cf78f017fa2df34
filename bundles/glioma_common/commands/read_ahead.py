"""Reading the first DICOM headers in a second process, on the core that is idle while PyTorch is imported."""

import os
import pickle
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from itertools import takewhile
from pathlib import Path
from typing import Any

from glioma_common.formats.dicom.files import Opener, candidate_files

SECONDS = 2  # less than the imports take, so that the command does not wait for it


@contextmanager
def reading_headers_meanwhile(root: Path) -> Iterator[None]:
    """Sorting reads whatever this process did not, and it alone reports what cannot be read."""
    if "monai" in sys.modules:
        yield
        return
    command = [sys.executable, "-P", "-m", __name__, os.path.normpath(root), str(SECONDS)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as reader:
        yield
        from glioma_common.formats.dicom.headers import READ_AHEAD

        found, _ = reader.communicate()
        if reader.returncode == 0:
            READ_AHEAD.update(pickle.loads(found))


def first_headers(root: Path, seconds: float) -> dict[Any, list]:
    """Return the slices of each file under ``root`` that can be read within the time."""
    end, found = time.monotonic() + seconds, {}

    def has_time(_: object) -> bool:
        return time.monotonic() < end

    paths = takewhile(has_time, root.rglob("*") if root.is_dir() else [root])
    with closing(Opener()) as open_file:
        for file in takewhile(has_time, candidate_files(paths)):
            from glioma_common.formats.dicom.headers import read_slices  # NIfTI files need no pydicom

            with suppress(Exception):
                found[file] = read_slices(file, open_file)
    return found


if __name__ == "__main__":
    pickle.dump(first_headers(Path(sys.argv[1]), float(sys.argv[2])), sys.stdout.buffer)
