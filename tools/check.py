"""Install what is needed, then run ruff, import-linter, mypy and pytest. Arguments go to pytest."""

import os
import sys

from environment import install, run

if __name__ == "__main__":
    install("requirements-dev.txt")
    run("-m", "ruff", "check", ".")
    run("-m", "ruff", "format", "--check", ".")
    run("-c", "from importlinter.cli import lint_imports_command as main; main()", "--no-cache")
    run("-m", "mypy")
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # two workers with a thread each are faster than one with two
    run("-m", "pytest", "--numprocesses", 2, "--dist", "loadfile", *sys.argv[1:])
