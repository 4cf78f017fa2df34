"""A case to one image on one grid."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from glioma_common.cases.description import parse_channels
from glioma_common.cases.entries import as_case
from glioma_common.cases.extras import find_extras
from glioma_common.core.case import BRAIN_MASK, LABEL, MASK, Case
from glioma_common.core.finding import Finding, FindingCode
from glioma_common.core.scan import Scan
from glioma_common.core.sequences import SEQUENCES, Subset, in_order, parse_sequences, sequence_words, subset_name
from glioma_common.errors import InputError, auto_always_or_never, one_of
from glioma_common.prepare.exam import Acquisition, Exam, Memo
from glioma_common.prepare.merge import WHOLE, merge, reference_of
from glioma_common.prepare.prepared import AUXILIARY
from glioma_common.prepare.read import read_exam
from glioma_common.prepare.saved_images import images_to_save
from glioma_common.prepare.trials import Keys, Step, Trials
from monai.transforms import MapTransform

_OF_NAMES_ALONE = (FindingCode.NAMES_DIFFER, FindingCode.ROLE_MISMATCH)


class LoadCased(MapTransform):
    """Read a case, take it through ``steps``, and stack its sequences on the grid of the reference one.

    It takes a :class:`Case`, an entry of a datalist, or an ``image`` that an application has loaded, and adds:

    - ``image``: a ``MetaTensor`` ``(4, X, Y, Z)`` around the brain, in RAS order. What is absent or background is 0.
      A model that has learnt extra sequences gets a further channel for each.
    - ``scan``: a :class:`Scan`.
    - ``auxiliary_images``: see :class:`AuxiliaryImages`.
    - ``label`` and ``truth``, if asked for. ``label`` has the image's shape, and is there to be transformed with it.
      ``truth`` stays as it is, for scoring.

    Args:
        steps: each checks or repairs the :class:`Exam`, and returns its findings.
        modalities: read only these sequences.
        learnt: the sequences that the model knows; others are left out with a warning.
        channels: the order of the channels of an entry's ``image``.
        with_label: read the label map too, which then has to be there.
        trust_inputs: use each file as what it is said to be, whatever the steps find.
        skip_checks: the checks that are not to run. ``size`` is the step that is called ``check_size``.
        save_images: when the merged sequences are also handed on as they are, to be saved.
    """

    def __init__(
        self,
        steps: Sequence[Step] = (),
        *,
        modalities: object = None,
        learnt: Subset | None = None,
        channels: object = None,
        with_label: bool = False,
        trust_inputs: bool = False,
        skip_checks: object = None,
        save_images: object = "never",
    ) -> None:
        super().__init__("image")
        names = [getattr(step, "__name__", "") for step in steps]
        checks = [name.removeprefix("check_") for name in names if name.startswith("check_")]
        self.skip_checks = sorted({one_of("skip_checks", word, checks) for word in sequence_words(skip_checks or ())})
        skipped = [f"check_{check}" for check in self.skip_checks]
        self.steps = [step for step, name in zip(steps, names, strict=True) if name not in skipped]
        self.learnt = in_order(learnt or SEQUENCES)
        self._extras = find_extras(self.learnt)
        self.modalities = in_order(parse_sequences("modalities", modalities, self._extras.channels))
        self.channels = parse_channels(channels, self._extras.channels)
        self.with_label = with_label
        self.trust_inputs = trust_inputs
        self.save_images = auto_always_or_never("save_images", save_images)

    def __call__(self, data: Case | Mapping[str, Any]) -> dict[str, Any]:
        case, given = as_case(data, self.channels, self._extras), {} if isinstance(data, Case) else data
        sequences, findings = self._usable(case)
        # Which of two T1-weighted series is the T1c, only their images tell.
        unsettled = [role for role in _guessed(case) if role not in sequences]
        first = [*sequences, *(unsettled if {"t1", "t1c"} & set(self._wanted) else ())]
        exam, examined = Trials(case, partial(self._read, case), self.steps, self._wanted).best(first)
        self._drop_unwanted(exam)
        doubts = [finding for finding in case.findings if not _is_settled_by_images(finding, exam)]
        findings = list(dict.fromkeys([*doubts, *findings, *examined]))
        if self.skip_checks:
            message = f"These checks were switched off by --skip_checks: {', '.join(self.skip_checks)}."
            findings.append(FindingCode.CHECKS_SKIPPED.finding(message))
        reference, channels = reference_of(exam), self._extras.channels
        scan = _describe(case, exam, reference, channels, findings)
        merged = merge(exam, reference, channels)
        if to_save := images_to_save(self.save_images, exam, scan, merged["image"], bool(case.series)):
            merged[AUXILIARY] = replace(merged[AUXILIARY], to_save=to_save)
        return {**given, **merged, "scan": scan}

    @property
    def _wanted(self) -> Subset:
        return tuple(sequence for sequence in self.modalities if sequence in self.learnt)

    def _read(self, case: Case, keys: Keys, memo: Memo) -> tuple[Exam, list[Finding]]:
        drawn = [BRAIN_MASK, MASK, LABEL] if self.with_label else [BRAIN_MASK, MASK]
        exam, findings = read_exam(case, {**keys, **{role: role for role in drawn}}, memo)
        exam.is_trusted, exam.skipped_checks = self.trust_inputs, tuple(self.skip_checks)
        return exam, findings

    def _drop_unwanted(self, exam: Exam) -> None:
        for sequence in exam.sequences.keys() - self._wanted:  # it has turned out to be another than was asked for
            each = exam.sequences.pop(sequence)
            if not exam.sequences:
                message = f"{each.name} shows {sequence}, but this run uses only {subset_name(self._wanted)}."
                raise InputError(message, each.file.path, FindingCode.WRONG_SEQUENCE)

    def _usable(self, case: Case) -> tuple[Subset, list[Finding]]:
        case.raise_problems()
        asked = [sequence for sequence in case.sequences if sequence in self.modalities]
        if {"t1", "t1c"} & set(self.modalities):
            asked += [] if asked else _guessed(case)
        if not asked:
            raise InputError(
                f"The case has {subset_name(case.sequences) or 'no sequence'}, and none of "
                f"the sequences asked for ({subset_name(self.modalities)})."
            )
        usable = tuple(sequence for sequence in asked if sequence in self.learnt)
        unlearnt = subset_name(set(asked) - set(usable))
        if not usable:
            learnt = subset_name(self.learnt)
            raise InputError(f"The case has only {unlearnt}, which the model has not learnt. It knows {learnt}.")
        left_out = FindingCode.NOT_LEARNT.finding(f"{unlearnt} was not used, because the model has not learnt it.")
        return usable, [left_out] if unlearnt else []


def _guessed(case: Case) -> list[str]:
    return [sequence for sequence in case.sequences if case.files[sequence].is_guess]


def _is_settled_by_images(finding: Finding, exam: Exam) -> bool:
    """A doubt about names is none if each image shows the sequence that it was given as, and all show one head."""
    if finding.code not in _OF_NAMES_ALONE or any(str(file.path) == finding.file for file in exam.drawn.values()):
        return False
    is_one_head = any(set(exam.sequences.values()) <= set(group) for group in exam.groups)
    return is_one_head and not exam.left_out and all(each.shows == each.named for each in exam.sequences.values())


def _describe(case: Case, exam: Exam, reference: Acquisition, channels: Subset, findings: list[Finding]) -> Scan:
    sequences = {sequence: exam.sequences[sequence] for sequence in in_order(exam.sequences)}
    return Scan(
        case.name,
        reference.volume.grid,
        reference.file.file_grid,
        reference.file.header.binaryblock,
        tuple(sequences),
        {sequence: each.fingerprint for sequence, each in sequences.items()},
        findings,
        given_as={sequence: each.given_as for sequence, each in sequences.items()},
        reference=next(sequence for sequence, each in sequences.items() if each is reference),
        partial=tuple(sequence for sequence, each in sequences.items() if each.coverage < WHOLE),
        skipped_checks=exam.skipped_checks,
        channels=channels,
        outlined=exam.label_maps[LABEL].outlined if LABEL in exam.label_maps else (),
        is_after_surgery=case.is_after_surgery,
    )
