"""The ``inference`` and ``evaluation`` run ids: do the input's new cases, then write the tables and pages."""

import logging
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import Any

from glioma_common.cases.dicom.chosen import SeriesChoices
from glioma_common.core.case import WHOLE_CASE, Case, SeriesUse
from glioma_common.core.result import CaseResult
from glioma_common.core.sequences import Subset
from glioma_common.errors import InputError, at_least
from glioma_common.location.atlas import require_atlas
from glioma_common.prediction.predictor import Prediction
from glioma_common.prepare.align import ALIGNING_HAS_BEGUN
from glioma_common.prepare.dataset import CaseDataset
from glioma_common.prepare.prepared import FailedCase
from glioma_common.prepare.strip import StripSkull
from glioma_common.progress import progress, working_on
from glioma_common.results.fuller_case import keep_fuller_case
from glioma_common.results.matching import Arrival
from glioma_common.results.record import CaseRecord
from glioma_common.results.stored_case import StoredCase
from glioma_common.storage.files import content_hash
from glioma_common.storage.lock import locked
from glioma_common.storage.paths import as_path
from glioma_common.storage.ranks import first_rank_only, gather, join_ranks, rank, share_of, wait_for_all
from glioma_common.wording import counted
from glioma_common.workflows.engine import SegmentingEngine
from glioma_common.workflows.joining import forget_failures_that_are_gone, join_study, remember_choices
from glioma_common.workflows.pending import plan_case
from glioma_common.workflows.provenance import describe_run, made_with, recipe_hash, shown_settings
from glioma_common.workflows.study import write_study
from glioma_common.workflows.writer import ResultWriter

logger = logging.getLogger(__name__)


def run_cases(
    evaluator: SegmentingEngine,
    writer: ResultWriter,
    *,
    bundle: str,
    dataset_dir: object,
    settings: Mapping[str, Any],
    changed_settings: Mapping[str, Any],
    config: Mapping[str, Any],
    series_choices: SeriesChoices,
    strip: StripSkull,
    other_series: Sequence[SeriesUse] = (),
    patient_dates: object = None,
    location: bool | None = None,
    parts: int = 1,
    part: int | None = None,
    scored: bool = False,
) -> None:
    """Run ``evaluator`` over this job's share of the cases, write the summaries, and raise if any case failed.

    Args:
        evaluator: the engine, which has ``writer`` among its handlers.
        settings: the public settings, default or not.
        changed_settings: whatever else the user's options and overlays changed.
        config: every value of the config, by its id. A case that was done with others is done again.
        strip: the step that strips the skull, which is loaded while the first DICOM exam is read.
        other_series: the DICOM series that belong to no case.
        location: place the lesions in an atlas; by default, as the study's last run did.
        parts: the number of jobs that share the patients, of which this is ``part``.
        scored: the cases have label maps, and are scored.
    """
    join_ranks()
    cases, store, models = evaluator.cases.dataset.cases, writer.store, evaluator.models
    dataset, own = as_path("dataset_dir", dataset_dir), _share_of_patients(cases, parts, part)
    if store.record.location if location is None else location:
        require_atlas()
    store.refuse_losses(cases, dataset, writes_masks=bool(models), scored=scored)
    describe = partial(describe_run, bundle, models, shown_settings({**changed_settings, **settings}, cases))
    writer.made_with, writer.is_scored = made_with(describe(), changed_settings), scored
    shared = CaseRecord(recipe=recipe_hash(models, {**config, **settings}), dataset=content_hash(dataset.resolve()))
    arrivals = list(map(Arrival, cases))

    @first_rank_only
    def start() -> None:
        join_study(store, arrivals, own, patient_dates, scored)
        remember_choices(store, series_choices, other_series, location)
        scored_cases = [case.name for case in cases] if scored else None
        store.remember(run=describe(), scheme=evaluator.scheme, recipe=shared.recipe, scored_cases=scored_cases)
        if parts == 1:
            forget_failures_that_are_gone(store, cases, shared.dataset)

    with locked(store.path, part or 0, parts):
        with working_on("Opening the output folder"):
            start()
        _take_first_ranks_names(cases)
        to_do = {index: arrivals[index] for index in share_of(sorted(own))}
        wanted = settings["modalities"]
        if models and not scored:
            to_do = {i: each for i, each in to_do.items() if not keep_fuller_case(store, each, wanted, shared.dataset)}
        failures = _do_pending(evaluator, writer, to_do, shared, partial(_warm_up, evaluator, strip, wanted))
        if rank() == 0:
            store.remember(run=describe())  # with the libraries that it has used
            _write_summaries(evaluator, writer, failures)
        wait_for_all()  # torchrun ends every rank as soon as one fails
    if failures:
        raise InputError(
            f"{len(failures)} of {counted(len(own), 'case')} failed; {store.path / 'cases.csv'} lists them. "
            f"{failures[0].name}: {failures[0].findings[0]}"
        )


def _share_of_patients(cases: Sequence[Case], parts: int, part: int | None) -> set[int]:
    """Return the indices of the cases of this part's patients."""
    if at_least("parts", parts) > 1 and part is None:
        raise InputError(f"Give --part, from 0 to {parts - 1}, together with --parts.")
    if at_least("part", part or 0, 0) >= parts:
        raise InputError(f"--part counts from 0, so with --parts {parts} it ends at {parts - 1}, not at {part}.")
    patients = set(sorted({case.patient_key for case in cases})[part or 0 :: parts])
    return {index for index, case in enumerate(cases) if case.patient_key in patients}


def _take_first_ranks_names(cases: Sequence[Case]) -> None:
    for case, names in zip(cases, gather([(case.name, case.patient) for case in cases])[0], strict=True):
        case.name, case.patient = names


def _do_pending(
    evaluator: SegmentingEngine,
    writer: ResultWriter,
    arrivals: Mapping[int, Arrival],
    shared: CaseRecord,
    warm_up: Callable[[Case, Future], None],
) -> list[CaseResult]:
    """Do those of the dataset's cases, by their indices, whose results are not current. Return all ranks' failures."""
    store, study, pending = writer.store, writer.store.record, []
    scheme = evaluator.scheme if evaluator.models else None
    for index, arrival in progress(arrivals.items(), "Looking for new and changed cases"):
        if planned := plan_case(store, study, arrival, shared, scheme, writer.is_scored):
            writer.planned[arrival.case.name] = planned
            pending.append(index)
    if skipped := len(arrivals) - len(pending):
        logger.info("Skipped %d of %s, as unchanged since the last run.", skipped, counted(len(arrivals), "case"))
    if any(gather(bool(pending))) and rank() == 0:
        store.clear_summaries()
    if pending and evaluator.models:
        ALIGNING_HAS_BEGUN.clear()
        evaluator.cases.while_first_is_read = partial(warm_up, arrivals[pending[0]].case)
    evaluator.run_on(pending, "Scoring" if writer.is_scored else "Segmenting" if evaluator.models else "Measuring")
    return [result for each in gather(writer.failures) for result in each]


def _warm_up(evaluator: SegmentingEngine, strip: StripSkull, wanted: Subset, case: Case, reading: Future) -> None:
    """Load what the first case will need for its prediction and its files."""
    subset = tuple(sequence for sequence in case.sequences if sequence in wanted)
    with suppress(Exception):  # the case will meet the same error, and report it
        if case.series:  # a scanner's images have the skull
            strip.warm_up()
        if case.series and len(subset) > 1:  # reading and stripping take every core
            reading.add_done_callback(lambda _: ALIGNING_HAS_BEGUN.set())
            ALIGNING_HAS_BEGUN.wait()
        for member in evaluator.predictor.members:
            member.inferer.warm_up(member.network, subset)
        if case.series:
            import_module("glioma_common.formats.dicom.seg").warm_up()


def _write_summaries(evaluator: SegmentingEngine, writer: ResultWriter, failures: Sequence[CaseResult]) -> None:
    segment_again = partial(_segment_again, evaluator, writer.made_with["weights"]) if evaluator.models else None
    names = {result.name for result in write_study(writer.store, segment_again, failures).results}
    from_input = names.intersection(case.name for case in evaluator.cases.dataset.cases)
    folder = writer.store.path
    logger.info("%s has %s, of which %d came from this input.", folder, counted(len(names), "case"), len(from_input))
    logger.info("To see the results, open %s", folder / "report.html")


def _segment_again(evaluator: SegmentingEngine, weights: str, stored: StoredCase, subset: Subset) -> Prediction | None:
    """Segment a case of the study again from fewer sequences, if its images are in the study or in this run's input."""
    dataset = evaluator.cases.dataset
    visits = [each for each in dataset.cases if each.patient_key == stored.case.patient_key]
    if not visits and stored.result.made_with.get("weights") != weights:
        return None  # it would be compared with a mask of other weights
    case = stored.with_images()
    if WHOLE_CASE in case.problems:
        case = next((each for each in visits if each.name == case.name), case)
    prepared = CaseDataset([case], dataset.transform)[0]
    if isinstance(prepared, FailedCase):
        return None
    # In another job's share of the input, other images may still go by this name.
    has_images = all(prepared.scan.fingerprints.get(sequence) in stored.record.voxels for sequence in subset)
    return evaluator.predictor.predict(prepared, subset) if has_images else None
