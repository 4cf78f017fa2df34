"""A case's location as its folder keeps it, in a hidden file."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self
from zipfile import BadZipFile

import numpy as np
from glioma_common.core.box import Box
from glioma_common.core.location import CaseLocation, LesionLocation
from glioma_common.storage.files import atomic

CACHE_NAME = ".location.npz"
METHOD = 1  # counts up when the registration or the atlas changes, so that cases are placed again


@dataclass(frozen=True)
class StoredLocation:
    """A case's location, with hashes of its inputs. The empty default matches no case.

    Attributes:
        images: a hash of the images that were registered, and ``to_mni`` the map that this gave, if any.
        key: a hash of all that ``location`` depends on, the mask included.
        file: the hash of the mask in MNI space, as it was written.
        box: the part of the template's grid for which the file also has the whole tumour, for the heat map.
    """

    images: str = ""
    to_mni: list[list[float]] | None = None
    key: str = ""
    location: CaseLocation = field(default_factory=CaseLocation)
    file: str = ""
    box: Box | None = None

    @classmethod
    def read(cls, folder: Path) -> Self:
        try:
            with np.load(folder / CACHE_NAME) as arrays:
                stored = json.loads(arrays["description"].tobytes())
            lesions = [LesionLocation(**lesion) for lesion in stored["location"].pop("lesions")]
            box = stored["box"] and Box(**{name: tuple(corner) for name, corner in stored["box"].items()})
            return cls(**stored | {"location": CaseLocation(lesions, **stored["location"]), "box": box})
        except (OSError, EOFError, BadZipFile, ValueError, KeyError, TypeError):  # it is made again
            return cls()

    def write(self, folder: Path, tumour: np.ndarray) -> None:
        description = np.frombuffer(json.dumps(asdict(self)).encode(), np.uint8)
        with atomic(folder / CACHE_NAME) as partial:
            np.savez_compressed(partial, description=description, tumour=np.packbits(tumour))

    def add_tumour(self, folder: Path, counts: np.ndarray) -> None:
        """Add 1 to the ``counts`` of the template's voxels that are in the whole tumour."""
        if self.box:
            with np.load(folder / CACHE_NAME) as arrays:
                part = counts[self.box.slices]
                part += np.unpackbits(arrays["tumour"], count=part.size).reshape(part.shape)
