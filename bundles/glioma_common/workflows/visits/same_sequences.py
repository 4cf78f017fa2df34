"""Whole-tumour masks made from the same sequences. With other sequences, one tumour can measure twice as large."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import Any

from glioma_common.core.case import Source
from glioma_common.core.lesion import Lesion
from glioma_common.core.sequences import Subset, display_names, subset_name
from glioma_common.errors import InputError
from glioma_common.measure.lesions import measure_lesions
from glioma_common.measure.volumes import volumes_ml
from glioma_common.prediction.images import mask_images
from glioma_common.prediction.predictor import Prediction
from glioma_common.prepare.dataset import failure
from glioma_common.results.case_folder import make_room
from glioma_common.results.stored_case import StoredCase
from glioma_common.results.stored_masks import scan_from_record
from glioma_common.storage.files import atomic, file_hash, read_json, write_json
from glioma_common.workflows.stored import read_correction
from glioma_common.workflows.visits.visit import Visit, VisitMask, outline_alike, shared_sequences, short_hash
from monai.data import MetaTensor

SegmentAgain = Callable[[StoredCase, Subset], Prediction | None]
_ENDING = "seg_from_"


@dataclass(frozen=True)
class WholeTumours:
    """The ``masks`` on which visits' whole tumours are compared. If there are none, ``message`` says why."""

    masks: Sequence[VisitMask] = ()
    message: str = ""


class SameSequences:
    """Segments visits again where it must, if there is a model, and keeps those masks in their cases' folders."""

    def __init__(self, segment_again: SegmentAgain | None) -> None:
        self._segment_again = segment_again
        self._mask_on = cache(self._find_mask)

    def whole_tumours(self, visits: Sequence[Visit]) -> WholeTumours:
        """Return comparable masks of the first and the last visit, and of the visits between where possible."""
        first, last = ends = visits[0], visits[-1]
        if lacking := [visit.name for visit in ends if "WT" not in visit.result.volumes]:
            return WholeTumours(message=f"The mask of {lacking[0]} does not outline the whole tumour.")
        if (own := own_whole_tumours(visits)).masks:
            return own
        if not (shared := shared_sequences(first, last)):
            return WholeTumours(message="The visits have no sequence in common, so the whole tumour is not compared.")
        for visit in ends:  # checked first, so that nothing is segmented for no use
            if not visit.is_by_model and not outline_alike(visit.result.sequences, shared):
                return WholeTumours(
                    message=f"The mask of {visit.name} was {visit.result.mask_source} on more sequences than the other "
                    "visit has, so the whole tumour is not compared. Correct the other visit's mask too."
                )
        if faults := [found for visit in ends if isinstance(found := self._mask_on(visit, shared), str)]:
            return WholeTumours(message=faults[0])
        masks = [found for visit in visits if isinstance(found := self._mask_on(visit, shared), VisitMask)]
        again = ", ".join(f"{mask.file.name} ({mask.volumes['WT']:.1f} mL)" for mask in masks if mask.file)
        message = (
            f"The sequences differ, so the whole tumour was segmented again from {display_names(shared)}: {again}."
        )
        return WholeTumours(masks, message if again else "")

    def _find_mask(self, visit: Visit, subset: Subset) -> VisitMask | str:
        """Return the visit's mask from these sequences, or why it has none."""
        sequences = visit.result.sequences
        is_own = sequences == subset if visit.is_by_model else outline_alike(sequences, subset)
        if is_own and "WT" in visit.result.volumes:
            return visit.mask
        if not visit.is_by_model or not set(subset) <= set(sequences):
            return f"{visit.name} has no mask from {display_names(subset)}."
        try:
            return self._saved_or_segmented(visit, subset)
        except Exception as error:  # one bad visit must not stop the others
            return str(failure(error))

    def _saved_or_segmented(self, visit: Visit, subset: Subset) -> VisitMask | str:
        path, note_path = _paths(visit, subset_name(subset))
        note = _read_note(note_path)
        if note.get("made_from") != _made_from(visit) or not path.exists():
            if not (prediction := self._segment_again and self._segment_again(visit.stored, subset)):
                return (
                    f"The sequences differ, so {visit.name} must be segmented again from {display_names(subset)}. "
                    "Run glioma-bundles segment with its images, and the weights that made its mask."
                )
            make_room(path.parent, [path.name], set())
            with atomic(path) as partial:
                mask_images(prediction, str(visit.stored.record.scheme))[0].to_filename(partial)
            note = {"made_from": _made_from(visit), "scheme": visit.stored.record.scheme, "written": file_hash(path)}
            write_json(note_path, note)
        if note.get("measured") != (digest := file_hash(path)):  # a person may have corrected this mask too
            labels = read_saved_mask(visit, path)
            lesions = list(map(asdict, measure_lesions(labels, None, ["WT"])))
            note |= {"measured": digest, "volumes": volumes_ml(labels, ["WT"]), "lesions": lesions}
            write_json(note_path, note)
        key = short_hash([visit.images_key, digest])
        return VisitMask(visit, key, note["volumes"], list(map(Lesion.from_record, note["lesions"])), path)


def own_whole_tumours(visits: Sequence[Visit]) -> WholeTumours:
    """Return the visits' own masks, if those of the first and the last are comparable."""
    first, last = ends = visits[0], visits[-1]
    if any("WT" not in visit.result.volumes for visit in ends):
        return WholeTumours()
    are_given = not any(visit.is_by_model for visit in ends)
    if not (are_given or _are_alike(first, last)):
        return WholeTumours()
    between = [
        visit
        for visit in visits[1:-1]
        if "WT" in visit.result.volumes and (_are_alike(first, visit) or (are_given and not visit.is_by_model))
    ]
    message = f"The masks of {first.name} and {last.name} were compared as they are, though their sequences differ."
    return WholeTumours([visit.mask for visit in (first, *between, last)], "" if _are_alike(first, last) else message)


def read_saved_mask(visit: Visit, path: Path) -> MetaTensor:
    name = path.name.removeprefix(f"{path.parent.name}_{_ENDING}").removesuffix(".nii.gz")
    source = Source(path, scheme=_read_note(_paths(visit, name)[1])["scheme"])
    return read_correction(visit.case, [source], scan_from_record(visit.stored.record.scan, visit.result))[0].values


def remove_outdated_masks(visit: Visit) -> None:
    """Remove the masks that were segmented again from other images, or by other weights. One that was edited stays."""
    for note_path in visit.stored.folder.path.glob(f".{_ENDING}*.json"):
        note, path = _read_note(note_path), _paths(visit, note_path.stem.removeprefix(f".{_ENDING}"))[0]
        if note.get("made_from") != _made_from(visit):
            is_ours = path.exists() and file_hash(path) == note.get("written")
            make_room(path.parent, [path.name], {path} if is_ours else set())
            note_path.unlink()


def _are_alike(first: Visit, second: Visit) -> bool:
    shared = shared_sequences(first, second)
    return all(outline_alike(visit.result.sequences, shared) for visit in (first, second))


def _made_from(visit: Visit) -> str:
    return short_hash([visit.images_key, visit.result.made_with])


def _paths(visit: Visit, subset: str) -> tuple[Path, Path]:
    """Return the mask's file, and that of the hidden note of how it was made and what it measures."""
    folder = visit.stored.folder
    return folder.image(f"{_ENDING}{subset}"), folder.path / f".{_ENDING}{subset}.json"


def _read_note(path: Path) -> dict[str, Any]:
    with suppress(InputError, TypeError, ValueError):
        return dict(read_json(path))
    return {}
