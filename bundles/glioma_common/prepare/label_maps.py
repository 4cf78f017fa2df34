"""A label map, or a given mask, to labels and the regions that they outline."""

from dataclasses import replace

import numpy as np
from glioma_common.cases.schemes import scheme_for
from glioma_common.core.case import LABEL, Case, Source
from glioma_common.core.finding import Finding, FindingCode
from glioma_common.core.labels import CAVITY, CAVITY_REGION, REGION_LABELS, TUMOUR_REGIONS, LabelMap, regions_in_order
from glioma_common.core.schemes import decode_labels, has_cavity
from glioma_common.core.segments import merge_segments, segment_parts
from glioma_common.core.volume import regrid
from glioma_common.errors import InputError
from glioma_common.formats import read_source
from glioma_common.formats.cavity import cavity_file
from glioma_common.formats.nifti import ImageFile
from glioma_common.prepare.exam import Exam
from glioma_common.results.record import CaseRecord


def add_label_map(exam: Exam, case: Case, role: str) -> list[Finding]:
    """Put the labels of the case's file for ``role`` among the exam's label maps."""
    file, source, findings = exam.drawn[role], case.files[role], []
    if file.segments is None:
        key = "labels" if role == LABEL else "output_labels"
        labels = decode_labels(file.values(), source.scheme or scheme_for(case, file), file.path, key)
    else:
        labels, message = _from_segments(file, source, case)
        findings.append(FindingCode.SEGMENTS_READ.finding(message, file.path))
    if learnt := CaseRecord.of_mask(source.locations[0]).regions:
        # A model's mask says nothing of a region that it had not learnt, unless a person has drawn that since.
        known = (name for name in labels.outlined if name in learnt or (labels.values == REGION_LABELS[name][0]).any())
        labels = replace(labels, outlined=tuple(known))
    if CAVITY_REGION not in labels.outlined and (beside := cavity_file(case, role)):
        labels, exam.drawn[role] = _with_cavity(labels, file, read_source(beside))
    exam.label_maps[role] = labels
    return findings


def _from_segments(file: ImageFile, source: Source, case: Case) -> tuple[LabelMap[np.ndarray], str]:
    segments = file.segments or ()
    parts = segment_parts(file.stored, segments, case, file.path, is_label_map=not source.scheme)
    labels = merge_segments(file.stored, segments, parts)
    read_as = ", ".join(
        f"'{names[0]}' as {part.replace('ignore', 'no tumour')}" for names, part in zip(segments, parts, strict=True)
    )
    if source.scheme:  # an editor makes no segment of a label that the mask lacks
        regions = (*labels.outlined, *(REGION_LABELS if has_cavity(source.scheme) else TUMOUR_REGIONS))
        return LabelMap(labels.values, regions_in_order(regions)), f"In {file.path.name}: {read_as}."
    if not labels.outlined:
        raise InputError(
            f"{file.path} outlines no region in full: it has {read_as}. If a segment is a whole region, give "
            f'--segments "{segments[0][0]}=whole", with whole, core or enhancing.',
            file.path,
        )
    return labels, f"In {file.path.name}: {read_as}. It outlines {', '.join(labels.outlined)}."


def _with_cavity(
    labels: LabelMap[np.ndarray], file: ImageFile, cavity: ImageFile
) -> tuple[LabelMap[np.ndarray], ImageFile]:
    """Return the labels and their file on the cavity's grid, since an editor may have cropped the mask."""
    if file.segments is None and (
        file.grid.is_displaced_copy_of(cavity.grid) or not file.grid.shares_voxels_with(cavity.grid)
    ):
        raise InputError(f"{cavity.path} lies on another grid than its mask, {file.path.name}.", cavity.path)
    inside = np.nan_to_num(cavity.values())
    if len(np.unique(inside[inside != 0])) > 1:
        raise InputError(f"{cavity.path} holds several values, but a cavity's mask has only 0 and 1.", cavity.path)
    values = regrid(labels.values, file.grid, cavity.grid, np.eye(4), order=0)
    if file.segments is None and np.count_nonzero(values) < np.count_nonzero(labels.values):
        raise InputError(f"{cavity.path} covers only a part of its mask, {file.path.name}.", cavity.path)
    values = np.where((values == 0) & (inside != 0), np.uint8(CAVITY), values)
    if not file.grid.coincides(cavity.grid):
        file = replace(cavity, path=file.path, stored=values[..., None], slope=1, intercept=0, segments=file.segments)
    return LabelMap(values, (*labels.outlined, CAVITY_REGION)), file
