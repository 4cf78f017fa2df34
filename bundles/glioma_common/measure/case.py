"""All that is measured of one case's mask."""

import hashlib
from collections.abc import Mapping
from typing import Any

from glioma_common.core.box import Box
from glioma_common.core.finding import FindingCode
from glioma_common.core.geometry import box_of, crop, fill, grid_of, resample_labels
from glioma_common.core.result import CaseResult
from glioma_common.measure.lesions import measure_lesions
from glioma_common.measure.midline import find_midline
from glioma_common.measure.volumes import volumes_ml
from glioma_common.prediction.partial import gap_of

UNSEEN_SHARE = 0.02  # of the tumour may lie beyond the end of a short T1c
NO_T1C = "No T1c shows the whole tumour, so the enhancing volume is only an estimate."


def add_measurements(result: CaseResult, data: Mapping[str, Any]) -> None:
    pred, image, shows_enhancement = data["pred"], data["image"], _t1c_shows_the_tumour(data)
    result.volumes, result.mask_version = volumes_ml(pred), _version(data)
    if result.volumes["WT"]:
        knows_sides = all(finding.code != FindingCode.UNKNOWN_SIDES for finding in result.findings)
        midline = find_midline(image.as_tensor().numpy(), grid_of(image).affine) if knows_sides else None
        result.lesions = measure_lesions(pred, midline, shows_enhancement)
    else:
        result.findings.append(FindingCode.NO_TUMOUR.finding("No tumour was found."))
    if not shows_enhancement:
        result.volumes["ET_estimate"] = result.volumes.pop("ET")
        result.findings.append(FindingCode.NO_T1C.finding(NO_T1C))


def _version(data: Mapping[str, Any]) -> str:
    """Hash the mask's voxels with its images. The letter keeps a spreadsheet from seeing a number."""
    scan, tight = data["scan"], crop(data["pred"], Box.around(data["pred"].as_tensor()[0].numpy()))
    place = box_of(tight, scan.grid) if tight.any() else None
    whose = ascii([scan.fingerprints[scan.reference], place]).encode()
    return f"m{hashlib.sha256(whose + tight.as_tensor().numpy().tobytes()).hexdigest()[:12]}"


def _t1c_shows_the_tumour(data: Mapping[str, Any]) -> bool:
    scan, image = data["scan"], data["image"]
    if "t1c" not in scan.partial:
        return "t1c" in scan.sequences
    tumour = fill(resample_labels(data["pred"], grid_of(image)), grid_of(image))[0] > 0
    return (gap_of(image.as_tensor(), scan.channels.index("t1c")) & tumour).sum() <= UNSEEN_SHARE * tumour.sum()
