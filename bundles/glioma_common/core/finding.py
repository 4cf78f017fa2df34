"""What the user should know about a case. After a change here, run ``tools/list_findings.py`` to update the manual."""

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
    # The images
    SKULL_STRIPPED = (
        auto(), NOTE, True, "Skull removed",
        "If brain was cut away, put your own brain_mask file beside the images.",
    )
    BACKGROUND_CLEARED = auto(), NOTE, True, "Noise around the brain removed"
    MOVED = (
        auto(), NOTE, True, "Sequence realigned",
        "Check that the mask fits each sequence. To switch this off, use --registration never.",
    )
    CONTRAST_BY_IMAGE = (
        auto(), NOTE, True, "Contrast judged from the image",
        "Check which T1 has contrast. If the choice is wrong, use --series_roles.",
    )
    NEXT_CANDIDATE = (
        auto(), NOTE, True, "Second-choice series used",
        "Check that series. To choose another, use --series_roles.",
    )
    PARTIAL_COVERAGE = (
        auto(), NOTE, True, "Sequence misses part of the brain",
        "If the tumour lies there, export the whole series.",
    )
    PARTIAL_BRAIN = (
        auto(), WARNING, True, "Only part of the brain imaged",
        "Check that the whole tumour is visible. If not, the volumes are too small.",
    )
    SWAPPED_SEQUENCE = (
        auto(), WARNING, True, "Sequence was misnamed",
        "Check the sequences on the review page. Then rename the file, or correct --channels.",
    )
    WRONG_SEQUENCE = (
        auto(), WARNING, True, "Unexpected sequence left out",
        "If the exam has the right sequence, use it instead.",
    )
    SAME_VOXELS = (
        auto(), WARNING, True, "Duplicate image left out",
        "Replace the copy with the right sequence.",
    )
    OTHER_HEAD = (
        auto(), WARNING, True, "Images may be of two patients",
        "Check whose images these are, and remove the wrong file.",
    )
    POOR_MATCH = (
        auto(), WARNING, True, "Sequences match poorly",
        "Check that they are of one patient, and review the mask.",
    )
    WRONG_VOXEL_SIZE = (
        auto(), WARNING, True, "Wrong voxel size",
        "Use the original DICOM files, or convert them again.",
    )
    NO_BRAIN = (
        auto(), WARNING, True, "No brain found",
        "If the image does show a brain, add a brain_mask file, or use --trust_inputs true.",
    )
    UNCLEAR_IMAGE = (
        auto(), WARNING, True, "Poor image quality",
        "Look at the image, and review the mask.",
    )
    SKULL = (
        auto(), WARNING, True, "Image with skull left out",
        "Run again without --skull_strip never.",
    )
    EMPTY_SEQUENCE = (
        auto(), WARNING, True, "Blank image left out",
        "Export that sequence again, or remove the file.",
    )
    FEW_INTENSITIES = (
        auto(), WARNING, True, "Mask given as an image",
        "Replace the file with the MR image.",
    )
    SERIES_LEFT_OUT = (
        auto(), WARNING, True, "Faulty series left out",
        "Export that series from the PACS again.",
    )
    UNREADABLE_TAG = (
        auto(), NOTE, True, "Unreadable DICOM tags",
        "Check that the series was used as the right sequence. If not, export it again.",
    )
    UNKNOWN_SIDES = (
        auto(), WARNING, False, "Left and right uncertain",
        "Do not trust R and L in the pictures. Use the original DICOM files.",
    )
    PLACED_BY_HEADER = (
        auto(), WARNING, True, "Sequence not realigned",
        "Check that the mask fits each sequence, or run without --registration never.",
    )
    CHECKS_SKIPPED = (
        auto(), NOTE, True, "Checks switched off",
        "For real patients, run without --skip_checks.",
    )
    # Names and lists
    NAMES_DIFFER = (
        auto(), WARNING, False, "Files with different names joined",
        "Check that they are one exam. If not, list each exam's files in a CSV file.",
    )
    CHOSEN_FILE = (
        auto(), NOTE, False, "One of several files chosen",
        "If the choice is wrong, remove the chosen file.",
    )
    AUTOMATIC_LABEL = (
        auto(), WARNING, False, "Reference drawn by a program",
        "Leave the case out of an evaluation.",
    )
    SEPARATE_CASES = (
        auto(), WARNING, True, "Files read as separate exams",
        "If they are one exam, give the parent folder as the input.",
    )
    ROLE_MISMATCH = (
        auto(), WARNING, False, "List and file name disagree",
        "Check which sequence the file is, and correct your list.",
    )
    SHARED_FILE = (
        auto(), WARNING, True, "File listed for two patients",
        "Check whose file it is, and correct your list.",
    )
    UNUSED_COLUMN = (
        auto(), WARNING, True, "Column of the list not used",
        "Correct that column's heading.",
    )
    UNUSED_CHANNEL = (
        auto(), WARNING, True, "Image of a 4D file not used",
        "Name the file's sequences with --channels.",
    )
    SEGMENTS_READ = (
        auto(), NOTE, False, "Segments read by their names",
        "If a segment was misunderstood, correct it with --segments.",
    )
    MIXED_STUDIES = (
        auto(), WARNING, True, "Two exams of one date joined",
        "If the series do not belong together, choose them with --series_roles.",
    )
    SINGLE_LABEL = (
        auto(), WARNING, False, "Single label read as core",
        "If it outlines the whole tumour, use --labels whole, or --output_labels whole.",
    )
    # The result
    NO_TUMOUR = (
        auto(), NOTE, False, "No tumour found",
        "Look through the images, since a small or faint tumour can be missed.",
    )
    NO_T1C = (
        auto(), NOTE, True, "No T1 after contrast",
        "Leave this case out of an analysis of enhancement.",
    )
    DOUBTFUL_MASK = (
        auto(), WARNING, True, "Low confidence",
        "Review every slice, and correct or reject the mask.",
    )
    CAVITY = (
        auto(), NOTE, True, "Resection cavity",
        "Review the mask, even if its confidence is high.",
    )
    NOT_LEARNT = (
        auto(), WARNING, True, "Sequence unknown to the model",
        "Review the mask on that sequence too, or train the model on it.",
    )
    NOT_CALIBRATED = (
        auto(), NOTE, False, "Confidence not calibrated",
        "Use confidence only to rank cases, or calibrate the model.",
    )
    HELD_OUT = auto(), NOTE, True, "Segmented only by models that never saw it"
    TRAINED_ON = (
        auto(), NOTE, False, "Model was trained on this patient",
        "Leave the case out of an evaluation.",
    )
    VALIDATED_ON = (
        auto(), NOTE, False, "Model was tuned on this patient",
        "For a fair score, evaluate on other patients, or train with --folds.",
    )
    NEW_SURGERY_DATE = (
        auto(), NOTE, True, "Date of surgery not yet used",
        "Repeat your segment command. Accepted and corrected masks stay as they are.",
    )
    REVIEW_OUTDATED = (
        auto(), NOTE, False, "Mask changed since its review",
        "Review the case again.",
    )
    CORRECTION_SET_ASIDE = (
        auto(), WARNING, True, "Earlier correction not used",
        "Correct the new mask. The earlier file's name now begins with 'kept-'.",
    )
    CORRECTION_SCHEME = (
        auto(), WARNING, False, "Correction has other label numbers",
        "Edit it on the review page, or first run with its own --output_labels.",
    )
    UNUSED_FILE = (
        auto(), WARNING, False, "Saved file not used",
        "If it is your correction, save it under the mask's name.",
    )
    MODEL_LABELLED = auto(), NOTE, False, "Reference is a model's mask"
    OUTDATED = (
        auto(), NOTE, True, "Earlier results renamed as outdated",
        "Repair the input, and run again.",
    )
    INPUT_GONE = (
        auto(), WARNING, True, "Results out of date",
        "Run the case again, or delete its output folder.",
    )
    RERUN_FAILED = (
        auto(), WARNING, False, "Latest run failed, earlier results kept",
        "Repair what the message names, and run again.",
    )
    FEWER_SEQUENCES = (
        auto(), WARNING, False, "Earlier results from more sequences kept",
        "To replace them, give all sequences together, or choose some with --modalities.",
    )
    NO_DICOM_SEG = (
        auto(), WARNING, False, "No DICOM SEG for the PACS",
        "Use the NIfTI mask, or export the series with all its tags.",
    )
    UNUSABLE_INPUT = (
        auto(), ERROR, True, "Images cannot be used",
        "Repair what the message names, and run again.",
    )
    UNEXPECTED_ERROR = (
        auto(), ERROR, True, "Program error",
        "Send the message to the program's maintainers. Other cases are not affected.",
    )
    # fmt: on


@dataclass(frozen=True)
class Finding:
    """``code`` is for programs and ``message`` for people. ``file`` is the input concerned, where there is one.

    :meth:`FindingCode.finding` makes one. ``code`` is a plain string, since a stored code may have been removed.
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
