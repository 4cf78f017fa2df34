"""Where a bundle's configs and weights are, which a config cannot tell by itself."""

from pathlib import Path


def bundle_folder(package_file: str) -> str:
    """Return the folder with ``configs`` for the package that has the module ``package_file``."""
    package = Path(package_file).resolve().parent
    # A wheel cannot put folders beside its packages, so it carries them inside.
    return str(package / "bundle" if (package / "bundle").is_dir() else package.parent)
