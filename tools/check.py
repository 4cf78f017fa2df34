"""Install what is needed, then run ruff, import-linter, mypy and pytest. Arguments go to pytest."""

import sys

from environment import install, run

if __name__ == "__main__":
    install("requirements-dev.txt")
    run("-m", "ruff", "check", ".")
    run("-m", "ruff", "format", "--check", ".")
    run("-c", "from importlinter.cli import lint_imports_command as main; main()", "--no-cache")
    run("-m", "mypy")
    run("-m", "pytest", *sys.argv[1:])
