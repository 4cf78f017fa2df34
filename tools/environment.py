"""Making ``.venv``. It uses only the standard library, since nothing else is installed yet."""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def install(requirements: str) -> None:
    """Make ``.venv`` and install ``requirements`` in it, unless they are installed as they now stand."""
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("glioma-bundles needs Python 3.11 or newer.")
    sources = [ROOT / "pyproject.toml", *sorted(ROOT.glob("requirements*.txt"))]
    wanted = hashlib.sha256(b"".join([bytes(ROOT), *(path.read_bytes() for path in sources)])).hexdigest()
    stamp = VENV / f"{requirements}.installed"
    if stamp.exists() and stamp.read_text() == wanted:
        return
    print(f"Installing into {VENV}. The first time takes a few minutes.", flush=True)
    if not PYTHON.exists():
        venv.create(VENV, with_pip=True, symlinks=os.name != "nt")
    run("-m", "pip", "install", "--quiet", "--disable-pip-version-check", "-r", requirements)
    run("-m", "compileall", "-q", "bundles")  # pip does this for every package but an editable one
    stamp.write_text(wanted)


def run(*arguments: object) -> None:
    """Run ``.venv``'s Python in the project's folder, and exit as it does if it fails."""
    if status := subprocess.run([str(PYTHON), *map(str, arguments)], cwd=ROOT).returncode:
        sys.exit(status)
