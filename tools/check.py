"""Install what is needed, then run ruff, import-linter, mypy and pytest. Arguments go to pytest."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from environment import install, run

# Debian's packages, by a program that each has: two browsers for the pages, and second opinions on DICOM.
PROGRAMS = {
    "chromium": "chromium",
    "chromedriver": "chromium-driver",
    "firefox-esr": "firefox-esr",
    "dcm2niix": "dcm2niix",
    "dciodvfy": "dicom3tools",
}


def install_programs() -> None:
    """Elsewhere, Selenium downloads a browser by itself, and the tests that need the other programs skip."""
    missing = [package for program, package in PROGRAMS.items() if not shutil.which(program)]
    if missing and shutil.which("apt-get") and os.geteuid() == 0:
        for command in (["update"], ["install", "--yes", "--no-install-recommends", *missing]):
            subprocess.run(["apt-get", "-qq", *command], check=True, stdout=subprocess.DEVNULL)


if __name__ == "__main__":
    background = ThreadPoolExecutor(1)  # installing and mypy each keep only one core busy
    programs = background.submit(install_programs)
    install("requirements-dev.txt")
    programs.result()
    run("-m", "ruff", "check", ".")
    run("-m", "ruff", "format", "--check", ".")
    run("-c", "from importlinter.cli import lint_imports_command as main; main()", "--no-cache")
    types = background.submit(run, "-m", "mypy")
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # two workers with a thread each are faster than one with two
    run("-m", "pytest", "--numprocesses", 2, "--dist", "loadgroup", *sys.argv[1:])
    types.result()
