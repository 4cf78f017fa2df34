"""Registering and comparing two visits. Slow results are cached in hidden files in the later case's folder.

Each file is named after hashes of its inputs, so it stays valid when a case is renamed, and is never out of date.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from glioma_common.errors import InputError
from glioma_common.measure.placement import align_visits
from glioma_common.measure.tracks import Links, NumberedMask, link_masks
from glioma_common.prediction.predictor import Prediction
from glioma_common.prepare.alignment_score import SAME_HEAD
from glioma_common.prepare.dataset import failure
from glioma_common.report.axial import draw_visits
from glioma_common.report.picture import as_jpeg
from glioma_common.storage.files import atomic, read_json, write_json
from glioma_common.workflows.stored import open_mask
from glioma_common.workflows.visits.same_sequences import read_saved_mask
from glioma_common.workflows.visits.visit import Visit, VisitMask, shared_sequences

_PREFIX = ".pair-"
_OPEN_AT_ONCE = 3


@dataclass(frozen=True)
class Comparison:
    """``fault`` says why two masks cannot be compared at all, and ``note`` why they have no ``links``."""

    links: Links | None = None
    fault: str = ""
    note: str = ""


class Pairs:
    """Compares the masks of one patient. It opens images only for results that are not cached yet."""

    def __init__(self) -> None:
        self._open_visit = lru_cache(_OPEN_AT_ONCE)(lambda visit: open_mask(visit.stored))
        self._numbered = lru_cache(_OPEN_AT_ONCE)(lambda mask: NumberedMask.of(self._open(mask).labels, mask.volumes))
        self._compared: dict[tuple[VisitMask, VisitMask], Comparison] = {}

    def placement(self, earlier: Visit, later: Visit) -> np.ndarray | None:
        """Return the map from the later visit's positions to the earlier one's, if both show one head."""

        def register() -> dict[str, Any] | None:
            if self._without_images(earlier, later):
                return None
            placement, score = align_visits(*(self._open_visit(visit).prepared for visit in (earlier, later)))
            return {"placement": placement.tolist(), "score": score}

        found = _cached(_path(later, "placement", earlier.images_key, later.images_key), register)
        is_trusted = any("same_head" in visit.skipped_checks for visit in (earlier, later))
        return np.array(found["placement"]) if found and (found["score"] >= SAME_HEAD or is_trusted) else None

    def compare(self, earlier: VisitMask, later: VisitMask) -> Comparison:
        if (earlier, later) not in self._compared:
            try:
                self._compared[earlier, later] = self._compare(earlier, later)
            except Exception as error:  # one bad pair must not stop the others
                self._compared[earlier, later] = Comparison(fault=str(failure(error)))
        return self._compared[earlier, later]

    def picture(self, earlier: VisitMask, later: VisitMask) -> Path | None:
        """Return a picture of one plane of both visits, if they could be registered."""
        path = _path(later.visit, "picture", earlier.key, later.key).with_suffix(".jpg")
        if self.compare(earlier, later).links and not path.exists():
            with suppress(InputError), atomic(path) as partial:  # the figures are valid without the picture
                placement = self.placement(earlier.visit, later.visit)
                assert placement is not None
                masks, shared = [self._open(earlier), self._open(later)], shared_sequences(earlier.visit, later.visit)
                partial.write_bytes(as_jpeg(draw_visits(masks, placement, shared)))
        return path if path.exists() else None

    def remove_outdated(self, visits: Sequence[Visit]) -> None:
        """Remove the cached results for images or masks that the patient no longer has."""
        keys = {key for visit in visits for key in (visit.images_key, visit.mask.key)}
        keys |= {mask.key for pair in self._compared for mask in pair}
        for path in (path for visit in visits for path in visit.stored.folder.path.glob(f"{_PREFIX}*")):
            if not keys.issuperset(path.stem.split("-")[2:]):
                path.unlink(missing_ok=True)

    def _compare(self, earlier: VisitMask, later: VisitMask) -> Comparison:
        visits = earlier.visit, later.visit

        def link() -> dict[str, Any]:
            if (placement := self.placement(*visits)) is None:
                return {"links": None, "without_images": self._without_images(*visits)}
            image = self._open_visit(earlier.visit).prepared.image
            return {"links": asdict(link_masks(self._numbered(earlier), self._numbered(later), placement, image))}

        found = _cached(_path(later.visit, "links", earlier.key, later.key), link)
        if found["links"]:
            return Comparison(Links(**found["links"]))
        if found["without_images"]:
            return Comparison(
                note=f"An earlier release saved no images of {visits[found['without_images'][0]].name}, so lesions "
                "could not be followed, and new ones were not looked for. Segment the case again."
            )
        return Comparison(
            fault=f"{visits[0].name} and {visits[1].name} do not show the same head, or could not be registered."
        )

    def _without_images(self, *visits: Visit) -> list[int]:
        return [
            index
            for index, visit in enumerate(visits)
            if not (visit.stored.record.scan and self._open_visit(visit).prepared.image.any())
        ]

    def _open(self, mask: VisitMask) -> Prediction:
        own = self._open_visit(mask.visit)
        return replace(own, labels=read_saved_mask(mask.visit, mask.file)) if mask.file else own


def _path(later: Visit, kind: str, earlier_key: str, later_key: str) -> Path:
    return later.stored.folder.path / f"{_PREFIX}{kind}-{earlier_key}-{later_key}.json"


def _cached(path: Path, make: Callable[[], dict[str, Any] | None]) -> Any:
    with suppress(InputError):
        return read_json(path)
    if (content := make()) is not None:
        write_json(path, content)
    return content
