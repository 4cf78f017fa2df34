"""Which sequences a run learns, and in what order."""

import logging

from glioma_common.cases.extras import check_extra_name, find_extras
from glioma_common.cases.split import Split
from glioma_common.core.case import WHOLE_CASE, Case
from glioma_common.core.sequences import Subset, channels_for, in_order, parse_sequences, sequence_words
from glioma_common.errors import InputError, at_least
from glioma_common.prediction.model import Model

logger = logging.getLogger("glioma_common.stages")  # under the logger that logging.conf shows

PAPER_ORDER = ("t1", "t2", "flair", "t1c")


class StagePlan:
    """The stages of this run, after those of ``previous``.

    Args:
        stages: sequences in order. By default, those that ``previous`` has not learnt, in the paper's order.
        modalities: use only these sequences.
        epochs: the epochs of each stage.
        previous: the model that this run continues, if any.
        series_descriptions: how to find the extra sequences among DICOM series.
    """

    def __init__(
        self,
        stages: object,
        modalities: object,
        epochs: int,
        previous: Model | None,
        series_descriptions: object = None,
    ) -> None:
        self.previous = previous
        self.epochs = at_least("epochs", epochs)
        self.earlier: Subset = tuple(previous.description["stages"]) if previous else ()
        named = () if stages is None else sequence_words(stages)
        new = [check_extra_name(name) for name in named if name not in channels_for(self.earlier)]
        stored = previous.series_descriptions if previous else None
        self.extras = find_extras([*self.earlier, *new], series_descriptions, stored)
        allowed = parse_sequences("modalities", modalities, self.extras.channels)
        unlearnt = tuple(sequence for sequence in PAPER_ORDER if sequence in allowed and sequence not in self.earlier)
        self.stages = unlearnt if stages is None else parse_sequences("stages", stages, self.extras.channels)
        if not self.stages:
            raise InputError(
                "The earlier model has learnt every sequence. Name a new one, or those to train again, with --stages."
            )
        if barred := [sequence for sequence in self.stages if sequence not in allowed]:
            raise InputError(f"--stages names {barred[0]}, which --modalities leaves out.")
        self.readable = in_order(sequence for sequence in self.earlier + self.stages if sequence in allowed)
        self.total_epochs = self.epochs * len(self.stages)

    def learnt_by(self, stage: int) -> Subset:
        """Return the sequences of all stages, earlier runs' too, up to and with this run's ``stage``, from 0."""
        return self.earlier + self.stages[: stage + 1]

    def stages_at_hand(self, split: Split, modalities: object) -> Subset:
        """Return the stages without the learnt sequences that cannot be both trained and validated on these cases."""
        at_hand = set(parse_sequences("modalities", modalities, self.extras.channels))
        for cases in (split.training, split.validation):
            at_hand &= {sequence for case in cases for sequence in case.sequences}
        stages = tuple(sequence for sequence in self.stages if sequence in at_hand or sequence not in self.earlier)
        if stages and (lacking := [sequence for sequence in self.stages if sequence not in stages]):
            logger.info("Not fine-tuned, because no training or no validation case has them: %s.", ", ".join(lacking))
        return stages or self.stages  # with none, the run says what is missing

    def useful(self, cases: list[Case]) -> list[Case]:
        """Leave out the cases that have none of the sequences of this run."""
        kept = []
        for case in cases:
            if set(case.sequences) & set(self.readable) or WHOLE_CASE in case.problems:
                kept.append(case)
            else:
                logger.warning("%s is not used: it has none of %s.", case.name, ", ".join(self.readable))
        return kept
