"""Listing the files under a folder."""

import logging
import os
from pathlib import Path

from glioma_common.cases.names import is_nifti
from glioma_common.formats.cavity import is_cavity_file
from glioma_common.progress import progress
from glioma_common.storage.paths import is_image, stem

logger = logging.getLogger(__name__)


def walk(root: Path) -> dict[Path, list[Path]]:
    """List the files under ``root`` by folder, without hidden ones. A file stands for itself."""
    if root.is_file():
        return {root.parent: [root]}
    folders = {}

    def refuse(error: OSError) -> None:
        logger.warning("The folder %s could not be opened, and was skipped: %s", error.filename, error.strerror)

    def leads_back(link: Path) -> bool:
        return link.is_symlink() and link.resolve() in {parent.resolve() for parent in link.parents}

    for name, children, files in progress(os.walk(root, followlinks=True, onerror=refuse), "Searching", "folder"):
        folder = Path(name)
        visible = (child for child in children if not child.startswith(".") and child != "__MACOSX")
        children[:] = sorted(child for child in visible if not leads_back(folder / child))
        folders[folder] = [folder / file for file in sorted(files) if not file.startswith(".")]
    return folders


def image_files(listing: dict[Path, list[Path]]) -> dict[Path, list[Path]]:
    """Keep the NIfTI, NRRD and MHA files. Of one image that was saved in two formats, keep the NIfTI.

    A cavity's file goes with the mask beside it, and is no image of its own.
    """
    folders = {}
    for folder, paths in listing.items():
        images = [path for path in paths if is_image(path) and not is_cavity_file(path)]
        as_nifti = {stem(path) for path in images if is_nifti(path)}
        if images:
            folders[folder] = [path for path in images if is_nifti(path) or stem(path) not in as_nifti]
    return folders
