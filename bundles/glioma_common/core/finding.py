"""A doubt about a case, or a fact that its reader should know."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum, auto
from typing import Literal, Self

Severity = Literal["note", "warning", "error"]
NOTE: Severity = "note"
WARNING: Severity = "warning"
ERROR: Severity = "error"


class FindingCode(StrEnum):
    """Each kind of finding: its usual severity, whether the mask may be affected, a headline, and what to do."""

    severity: Severity
    affects_mask: bool
    headline: str
    advice: str

    def __new__(cls, code: str, severity: Severity, affects_mask: bool, headline: str, advice: str = "") -> Self:
        member = str.__new__(cls, code)
        member._value_, member.severity, member.affects_mask = code, severity, affects_mask
        member.headline, member.advice = headline, advice
        return member

    def finding(self, message: str, file: object = None, severity: Severity | None = None) -> "Finding":
        return Finding(self.value, severity or self.severity, message, None if file is None else str(file))

    # fmt: off
    # Of the images
    SKULL_STRIPPED = (
        auto(), NOTE, True, "Skull removed",
        "If part of the brain was cut away, put your own brain_mask beside the images, and run again.",
    )
    BACKGROUND_CLEARED = auto(), NOTE, True, "Background noise cleared"
    MOVED = (
        auto(), NOTE, True, "Sequence realigned",
        "Check that the outline fits each sequence. To leave them unmoved, run with --registration never.",
    )
    CONTRAST_BY_IMAGE = (
        auto(), NOTE, True, "Contrast judged from the image",
        "Check which T1 is after contrast. If it is the other, run again with --series_roles.",
    )
    NEXT_CANDIDATE = (
        auto(), NOTE, True, "Second-choice series used",
        "Check the series that was used. To choose another, run again with --series_roles.",
    )
    PARTIAL_COVERAGE = (
        auto(), NOTE, True, "Sequence misses part of the brain",
        "If the tumour lies in the missing part, export the whole series, and run again.",
    )
    PARTIAL_BRAIN = (
        auto(), WARNING, True, "Only part of the brain imaged",
        "Check that the images show the whole tumour. If not, the volumes are too small.",
    )
    SWAPPED_SEQUENCE = (
        auto(), WARNING, True, "Sequence was misnamed",
        "Check that each sequence is what the review page calls it. Then rename the file, or correct --channels.",
    )
    WRONG_SEQUENCE = (
        auto(), WARNING, True, "Unexpected sequence left out",
        "If the exam has the right sequence, put it in this one's place, and run again.",
    )
    SAME_VOXELS = (
        auto(), WARNING, True, "Duplicate image left out",
        "Replace the copy by the right sequence, and run again.",
    )
    OTHER_HEAD = (
        auto(), WARNING, True, "Images may be of two patients",
        "Check whose images these are. Remove the other patient's file, and run again.",
    )
    POOR_MATCH = (
        auto(), WARNING, True, "Sequences hardly match",
        "Look at the sequences over one another, and review the mask.",
    )
    WRONG_VOXEL_SIZE = (
        auto(), WARNING, True, "Wrong voxel size",
        "Run again on the original DICOM, or convert it again.",
    )
    NO_BRAIN = (
        auto(), WARNING, True, "No brain found",
        "Look at the image. If it does show a brain, add a brain_mask, or run with --trust_inputs true.",
    )
    UNCLEAR_IMAGE = (
        auto(), WARNING, True, "Poor image quality",
        "Look at the image, and review the mask.",
    )
    SKULL = (
        auto(), WARNING, True, "Image with skull left out",
        "Run again without --skull_strip never, so that the skull is removed.",
    )
    EMPTY_SEQUENCE = (
        auto(), WARNING, True, "Blank image left out",
        "Export that sequence again, or remove the file.",
    )
    FEW_INTENSITIES = (
        auto(), WARNING, True, "Mask given as an image",
        "Replace the file by the MR image, and run again.",
    )
    SERIES_LEFT_OUT = (
        auto(), WARNING, True, "Faulty series left out",
        "Export that series from the PACS again, and run again.",
    )
    UNREADABLE_TAG = (
        auto(), NOTE, True, "Unreadable DICOM tags",
        "Check that the series was taken for the right sequence. If not, export it again.",
    )
    UNKNOWN_SIDES = (
        auto(), WARNING, False, "Left and right uncertain",
        "Do not rely on R and L here. Run again on the original DICOM, or convert it again.",
    )
    PLACED_BY_HEADER = (
        auto(), WARNING, True, "Sequence not realigned",
        "Check that the outline fits each sequence, or run again without --registration never.",
    )
    CHECKS_SKIPPED = (
        auto(), NOTE, True, "Checks switched off",
        "For real patients, run without --skip_checks.",
    )
    # Of names and lists
    NAMES_DIFFER = (
        auto(), WARNING, False, "File names differ",
        "Check that the files are of one exam. If not, name each exam's files in a CSV list.",
    )
    CHOSEN_FILE = (
        auto(), NOTE, False, "One of several files chosen",
        "If the other is the right one, remove this one, and run again.",
    )
    AUTOMATIC_LABEL = (
        auto(), WARNING, False, "Reference drawn by a program",
        "Leave the case out of an evaluation.",
    )
    SEPARATE_CASES = (
        auto(), WARNING, True, "Files read as separate exams",
        "If they are one exam, run again with the folder above as the input.",
    )
    ROLE_MISMATCH = (
        auto(), WARNING, False, "List and file name disagree",
        "Check which sequence the file is, and correct your list of cases.",
    )
    SHARED_FILE = (
        auto(), WARNING, True, "File listed for two patients",
        "Check whose file it is, and correct your list of cases.",
    )
    UNUSED_COLUMN = (
        auto(), WARNING, True, "Column of the list not used",
        "Correct that heading in your list of cases, and run again.",
    )
    UNUSED_CHANNEL = (
        auto(), WARNING, True, "Image of a 4D file not used",
        "Run again with --channels, which names the sequences in that file.",
    )
    SEGMENTS_READ = (
        auto(), NOTE, False, "Segments read by their names",
        "If a segment was taken for the wrong part of the tumour, run again with --segments.",
    )
    MIXED_STUDIES = (
        auto(), WARNING, True, "Two exams of one date joined",
        "Check that the series belong together. If not, choose them with --series_roles.",
    )
    SINGLE_LABEL = (
        auto(), WARNING, False, "Single label taken as core",
        "If it outlines the whole tumour, run again with --labels whole, or --output_labels whole.",
    )
    # Of the result
    NO_TUMOUR = (
        auto(), NOTE, False, "No tumour found",
        "Look through the images, since a small or faint tumour can be missed.",
    )
    NO_T1C = (
        auto(), NOTE, True, "No T1 after contrast",
        "Keep this case out of an analysis of enhancement.",
    )
    DOUBTFUL_MASK = (
        auto(), WARNING, True, "Low confidence",
        "Review every slice, and correct or reject the mask.",
    )
    CAVITY = (
        auto(), NOTE, True, "Resection cavity",
        "Review the mask, whatever its confidence.",
    )
    NOT_LEARNT = (
        auto(), WARNING, True, "Sequence unknown to the model",
        "Review the mask on that sequence too. To have it used, teach it to the model.",
    )
    NOT_CALIBRATED = (
        auto(), NOTE, False, "Confidence not calibrated",
        "Use confidence only to rank cases, or calibrate the model on your labelled cases.",
    )
    HELD_OUT = auto(), NOTE, True, "Scored by models new to it"
    TRAINED_ON = (
        auto(), NOTE, False, "Model was trained on this patient",
        "Leave the case out of an evaluation.",
    )
    VALIDATED_ON = (
        auto(), NOTE, False, "Model was tuned on this patient",
        "For a fair score, evaluate on other patients, or train with --folds.",
    )
    REVIEW_OUTDATED = (
        auto(), NOTE, False, "Mask changed since its review",
        "Review the case again.",
    )
    CORRECTION_SET_ASIDE = (
        auto(), WARNING, True, "Earlier correction not used",
        "Correct the new mask. Your earlier one is in the case's folder, as kept-….",
    )
    CORRECTION_SCHEME = (
        auto(), WARNING, False, "Correction has other label numbers",
        "Correct it on the review page, or run with that --output_labels before you use an editor.",
    )
    UNUSED_FILE = (
        auto(), WARNING, False, "Saved file not used",
        "If it is your correction, name it <case>_seg.nii.gz.",
    )
    MODEL_LABELLED = auto(), NOTE, False, "Reference is a model's mask"
    OUTDATED = (
        auto(), NOTE, True, "Earlier results set aside",
        "Repair the input, and run again.",
    )
    INPUT_GONE = (
        auto(), WARNING, True, "Results out of date",
        "Run it again from its images, or delete the case's output folder.",
    )
    RERUN_FAILED = (
        auto(), WARNING, False, "Latest run failed",
        "Repair what the message names, and run again.",
    )
    FEWER_SEQUENCES = (
        auto(), WARNING, False, "Earlier results from more sequences kept",
        "To segment it again, give all its sequences together, or name the wanted ones with --modalities.",
    )
    NO_DICOM_SEG = (
        auto(), WARNING, False, "No DICOM SEG for the PACS",
        "Use the NIfTI mask, or export the series with all its tags, and run again.",
    )
    UNUSABLE_INPUT = (
        auto(), ERROR, True, "Images cannot be used",
        "Repair what the message names, and run again.",
    )
    UNEXPECTED_ERROR = (
        auto(), ERROR, True, "Program error",
        "Send the message to the program's maintainers. The other cases are not affected.",
    )
    # fmt: on


@dataclass(frozen=True)
class Finding:
    """``code`` is for programs and ``message`` for people. ``file`` is the input concerned, where there is one.

    :meth:`FindingCode.finding` makes one. ``code`` is a plain string, since a stored one may no longer be a member.
    """

    code: str
    severity: Severity
    message: str
    file: str | None = None

    def __str__(self) -> str:
        return self.message

    @property
    def affects_mask(self) -> bool:
        return self._kind.affects_mask if self._kind else self.severity != NOTE

    @property
    def headline(self) -> str:
        return self._kind.headline if self._kind else self.code.replace("_", " ").capitalize()

    @property
    def advice(self) -> str:
        return self._kind.advice if self._kind else ""

    @property
    def _kind(self) -> FindingCode | None:
        return FindingCode.__members__.get(self.code.upper())


def status_of(findings: Iterable[Finding]) -> str:
    severities = {finding.severity for finding in findings}
    return "failed" if ERROR in severities else "warning" if WARNING in severities else "ok"
