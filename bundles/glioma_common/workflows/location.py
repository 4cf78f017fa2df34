"""``--location true``: placing a study's lesions in the atlas, from the output folder alone."""

import hashlib
import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from glioma_common.cases.order import visits_by_patient
from glioma_common.core.box import Box, move
from glioma_common.core.finding import FindingCode
from glioma_common.core.geometry import box_of, fill, grid_of, resample_labels
from glioma_common.core.labels import in_region
from glioma_common.core.location import CaseLocation
from glioma_common.core.schemes import SCHEMES, encode_labels
from glioma_common.core.study import StudyResults
from glioma_common.core.verdict import DISPUTED, REJECT
from glioma_common.core.volume import Volume
from glioma_common.errors import InputError
from glioma_common.location.atlas import require_atlas, template
from glioma_common.location.cache import METHOD, StoredLocation
from glioma_common.location.lobes import labels_in_mni, locate_lesions, mni_image
from glioma_common.location.registration import register_to_template
from glioma_common.prediction.predictor import Prediction
from glioma_common.prepare.dataset import failure
from glioma_common.progress import progress
from glioma_common.report.heat_map import HEAT_MAP_IMAGE, HEAT_MAP_PICTURE, draw_heat_map
from glioma_common.results.case_folder import CaseFolder, make_room
from glioma_common.results.store import ResultStore
from glioma_common.results.stored_case import StoredCase
from glioma_common.storage.files import atomic, content_hash, file_hash
from glioma_common.wording import counted
from glioma_common.workflows.stored import open_mask

logger = logging.getLogger(__name__)

MOST_LIKE_THE_TEMPLATE = ("t1", "t1c", "t2", "flair")
FULL_COVERAGE = 0.9  # of the brain that the widest sequence shows
NO_IMAGES = "No images are stored for this case. Segment it again."
UNKNOWN_SIDES = "The image's header does not say which side is left. Convert it again from DICOM."


def add_locations(store: ResultStore, study: StudyResults, cases: Sequence[StoredCase]) -> None:
    """Give ``study`` its locations and write its heat map, if the study asks for them. Verdicts are applied first."""
    is_wanted = store.record.location
    if is_wanted:
        require_atlas()
    found: dict[str, StoredLocation] = {}
    for stored in progress(cases, "Placing lesions in the atlas") if is_wanted else cases:
        if is_wanted and stored.result.lesions:
            found[stored.result.name] = _locate_safely(stored)
        else:
            _remove_mni_mask(stored.folder)
    study.locations = {name: each.location for name, each in found.items()}
    if unplaced := sum(bool(each.message) for each in study.locations.values()):
        tried = counted(len(found), "case")
        logger.warning("%d of %s could not be placed in the atlas; locations.csv says why.", unplaced, tried)
    if mapped := _first_visits(cases, found):
        counts = np.zeros(template().grid.shape, np.uint16)
        for stored in mapped:
            found[stored.result.name].add_tumour(stored.folder.path, counts)
        with atomic(store.path / HEAT_MAP_IMAGE) as partial:
            mni_image(counts).to_filename(partial)
        draw_heat_map(store.path / HEAT_MAP_PICTURE, counts, len(mapped))
        study.heat_map_cases = [stored.result.name for stored in mapped]


def _first_visits(cases: Sequence[StoredCase], found: Mapping[str, StoredLocation]) -> list[StoredCase]:
    """Return each patient's first visit whose whole tumour was placed, and whose mask is not rejected or disputed."""
    placed = {
        each.case.name: each
        for each in cases
        if each.case.name in found and found[each.case.name].box and each.result.review not in (REJECT, DISPUTED)
    }
    patients = visits_by_patient([each.case for each in placed.values()])
    later = {case.name for visits, _ in patients for case in visits[1:]}
    return [each for name, each in placed.items() if name not in later]


def _locate_safely(stored: StoredCase) -> StoredLocation:
    try:
        return _locate(stored)
    except Exception as error:  # one bad case must not stop the others
        _remove_mni_mask(stored.folder)
        return StoredLocation(location=CaseLocation(message=failure(error).message))


def _locate(stored: StoredCase) -> StoredLocation:
    folder, record, earlier = stored.folder, stored.record, StoredLocation.read(stored.folder.path)
    key = content_hash([METHOD, record.key, stored.result.mask_version, record.mask_scheme, record.regions])
    if earlier.key == key and (earlier.to_mni is None or folder.image("mni").exists()):
        return earlier
    if stored.result.has_finding(FindingCode.UNKNOWN_SIDES):
        raise InputError(UNKNOWN_SIDES)
    mask = open_mask(stored)
    found = replace(_register(mask, earlier), key=key, file="", box=None)
    _remove_mni_mask(folder)
    if found.to_mni is None:
        found.write(folder.path, np.zeros(0, bool))
        return found

    to_mni, grid = np.array(found.to_mni), template().grid
    moved = labels_in_mni(mask.labels, to_mni)
    labels, box = moved.as_tensor()[0].numpy(), box_of(moved, grid)
    with atomic(folder.image("mni")) as partial:
        mni_image(move(_in_scheme(labels, str(record.mask_scheme)), box, Box.whole(grid.shape))).to_filename(partial)
        found = replace(
            found,
            location=replace(found.location, lesions=locate_lesions(mask.labels, to_mni)),
            file=file_hash(partial),
            box=box if "WT" in mask.regions else None,
        )
        found.write(folder.path, in_region(labels, "WT"))  # first, so that the image is not mistaken for the user's
    return found


def _register(mask: Prediction, earlier: StoredLocation) -> StoredLocation:
    """Register the case's images, unless ``earlier`` is of the same ones."""
    sequence, brain = _best_sequence(mask)
    images = content_hash([METHOD, hashlib.sha256(brain.values.tobytes()).hexdigest(), brain.affine.round(3).tolist()])
    if images == earlier.images:
        return earlier
    logger.info("%s: registering to the template.", mask.prepared.case.name)
    abnormal = fill(resample_labels(mask.labels, brain.grid), brain.grid, brain.box)[0] > 0  # a cavity too
    try:
        to_mni = register_to_template(brain, abnormal)
    except InputError as error:
        return StoredLocation(images, location=CaseLocation(message=str(error)))
    return StoredLocation(images, to_mni.tolist(), location=CaseLocation([], sequence))


def _best_sequence(mask: Prediction) -> tuple[str, Volume]:
    """Of the sequences that show the whole brain, take the one that looks most like the template."""
    image, scan = mask.prepared.image, mask.prepared.scan
    values = {name: image.as_tensor()[scan.channels.index(name)].numpy() for name in scan.sequences}
    sizes = {name: np.count_nonzero(own) for name, own in values.items()}
    least = FULL_COVERAGE * max(sizes.values())
    sequence = next(name for name in (*MOST_LIKE_THE_TEMPLATE, *sizes) if name in sizes and sizes[name] >= least)
    grid = grid_of(image)
    if (brain := Volume(Path(), grid, Box.whole(grid.shape), values[sequence]).cropped()) is None:
        raise InputError(NO_IMAGES)
    return sequence, brain


def _in_scheme(labels: np.ndarray, scheme: str) -> np.ndarray:
    """An outline of one region stays a binary map."""
    return encode_labels(labels, scheme) if scheme in SCHEMES else in_region(labels, "WT").astype(np.uint8)


def _remove_mni_mask(folder: CaseFolder) -> None:
    """Remove it if it is as it was written. One that the user has changed is kept under another name."""
    path = folder.image("mni")
    if path.exists():
        is_ours = file_hash(path) == StoredLocation.read(folder.path).file
        make_room(folder.path, [path.name], {path} if is_ours else set())
