"""The hashes under which a study remembers a series: of its UIDs, of its layout, and of its middle slice."""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress

import numpy as np
from glioma_common.core.series import Frame, Series
from glioma_common.formats.dicom.headers import read_file
from glioma_common.formats.dicom.pixels import decode_frames
from glioma_common.storage.files import content_hash

_LENGTH = 24


def key_of(series: Series) -> str:
    return "/".join([_uids(series), _layout(series), _pixels(series)])


def key_of_listed(uid: str, number: int, part: int) -> str:
    """Return the key of a series of which only its row in ``series.csv`` is at hand."""
    return f"{content_hash([uid, number, part])[:_LENGTH]}//"


def find_keys(found: Sequence[Series], keys: Collection[str]) -> dict[Series, str]:
    """Return the key of each series that has one. An export that was anonymised anew has only the same images."""
    by_uids, matched = {key.partition("/")[0]: key for key in keys}, {}
    for series in found:
        listed = key_of_listed(series.uid, series.number, series.part)
        if key := by_uids.get(_uids(series), listed if listed in keys else None):
            matched[series] = key
    unmatched: dict[str, dict[str, str]] = defaultdict(dict)
    for key in set(keys) - set(matched.values()):
        layout, _, pixels = key.partition("/")[2].partition("/")
        if pixels:
            unmatched[layout][pixels] = key
    if unmatched:
        for series in (series for series in found if series not in matched):
            if (alike := unmatched.get(_layout(series))) and (key := alike.get(_pixels(series))):
                matched[series] = key
    return matched


def _uids(series: Series) -> str:
    return content_hash([series.study.uid, series.uid, series.number, series.part])[:_LENGTH]


def _layout(series: Series) -> str:
    place = np.round(_middle(series).position).tolist()
    return content_hash([series.number, series.part, series.shape, len(series.frames), place])[:_LENGTH]


def _middle(series: Series) -> Frame:
    return sorted(series.frames, key=lambda frame: frame.position)[len(series.frames) // 2]


def _pixels(series: Series) -> str:
    """Return nothing for a slice that is blank or cannot be read, and so could be anyone's."""
    if not series.fault:
        frame = _middle(series)
        with suppress(Exception):
            (values,) = decode_frames(read_file(frame.file), [frame.index])
            return hashlib.sha256(values.astype(np.float32).tobytes()).hexdigest()[:_LENGTH] if np.ptp(values) else ""
    return ""
