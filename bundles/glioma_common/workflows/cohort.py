"""The ``inference`` and ``evaluation`` run ids: do the cases that are not done, then sum up them all."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from glioma_common import __version__
from glioma_common.core.case import LABEL, Case, SeriesUse
from glioma_common.core.finding import FindingCode
from glioma_common.core.result import CaseResult
from glioma_common.errors import InputError
from glioma_common.formats.hashes import case_hashes
from glioma_common.report.review import write_colour_tables, write_review
from glioma_common.report.series import series_rows
from glioma_common.report.summaries import write_summaries
from glioma_common.results.store import ResultStore
from glioma_common.storage.files import content_hash, write_json
from glioma_common.storage.lock import locked
from glioma_common.storage.paths import as_path
from glioma_common.storage.ranks import first_rank_only, gather, join_ranks, rank, share_of, wait_for_all
from glioma_common.workflows.changes import compare_visits
from glioma_common.workflows.engine import SegmentingEngine
from glioma_common.workflows.provenance import describe_run
from glioma_common.workflows.writer import ResultWriter, outdated_findings

logger = logging.getLogger(__name__)

# These say where things are; what is there counts by its content.
_PLACES = {"dataset_dir", "output_dir", "model_dir", "prediction_dir", "review_dir", "bundle_root"}
_PLACES |= {"series_roles", "patient_dates"}


def run_cases(
    evaluator: SegmentingEngine,
    writer: ResultWriter,
    *,
    bundle: str,
    dataset_dir: object,
    settings: Mapping[str, Any],
    changed_settings: Mapping[str, Any],
    config: Mapping[str, Any],
    other_series: Sequence[SeriesUse] = (),
    scored: bool = False,
) -> None:
    """Run ``evaluator`` over this rank's share of the cases, write the summaries, and raise if any case failed.

    Args:
        evaluator: the engine, which has ``writer`` among its handlers.
        settings: the public settings, default or not.
        changed_settings: whatever else the user's options and overlays changed.
        config: every value of the config, by its id. A case that was done with others is done again.
        other_series: the DICOM series that belong to no case.
        scored: the cases have label maps, and are scored.
    """
    join_ranks()
    cases, store, models = evaluator.cases.dataset.cases, writer.store, evaluator.models
    store.prepare(cases, as_path("dataset_dir", dataset_dir), writes_masks=bool(models), scored=scored)
    recipe = {key: value for key, value in {**config, **settings}.items() if key.split("#")[0] not in _PLACES}
    recipe |= {"version": __version__, "models": [[each.weights_sha256, each.description] for each in models]}
    stated = {**changed_settings, **settings}
    if any(case.series for case in cases):  # an export's folders are often named after patients
        private = ("dataset_dir", "output_dir", "review_dir", "series_roles", "patient_dates")
        stated = {key: value for key, value in stated.items() if key not in private}

    with locked(store.path):
        store.load_verdicts()
        first_rank_only(store.follow_renamed)(cases)
        if models:
            for case in cases:
                store[case.name].add_correction(case, evaluator.scheme)
        results, inputs = _do_pending(evaluator, writer, content_hash(recipe), scored)
        keys = _from_all_ranks(writer.keys)
        if rank() == 0:
            store.add_verdicts(results)
            changes = compare_visits(evaluator, results, keys, store.path)
            provenance = describe_run(bundle, models, stated, inputs, results)
            write_json(store.path / "provenance.json", provenance)
            listed, series = [*results, *_gone(store, cases)], series_rows(cases, results, other_series)
            write_summaries(store.path, listed, changes, series, provenance, scored=scored)
            write_review(store.path, listed, store.verdicts.values())
            write_colour_tables(store.path, evaluator.scheme)
            store.record_summaries(scored)
            logger.info("Open %s to see the results, and review.html to review the masks.", store.path / "report.html")
        wait_for_all()  # torchrun ends every rank as soon as one fails
    if failed := [result for result in results if result.status == "failed"]:
        raise InputError(
            f"{len(failed)} of {len(cases)} cases failed; {store.path / 'cases.csv'} lists them. "
            f"{failed[0].name}: {failed[0].findings[0]}"
        )


def _do_pending(
    evaluator: SegmentingEngine, writer: ResultWriter, recipe: str, scored: bool
) -> tuple[list[CaseResult], dict[str, Any]]:
    """Do this rank's cases whose results are not current. Return every case's result, and its inputs."""
    cases, inputs, unchanged, pending = evaluator.cases.dataset.cases, {}, {}, []
    for index in share_of(range(len(cases))):
        case = cases[index]
        inputs[case.name] = _inputs(case, scored)
        hashes = {role: file["sha256"] for role, file in inputs[case.name].items()}
        about_files = {
            role: [source.is_guess, source.findings] for role, source in case.files.items() if role in hashes
        }
        found = [case.problems, case.findings, case.patient, case.visit, scored and case.scheme, about_files]
        dates = [case.date, case.surgery_date, case.baseline_date]
        writer.keys[case.name] = content_hash([recipe, hashes, found, dates])
        writer.input_hashes[case.name] = [hashes[sequence] for sequence in case.sequences]
        if result := writer.store[case.name].current_result(writer.keys[case.name]):
            unchanged[case.name] = result
        else:
            pending.append(index)
    if unchanged:
        logger.info("%d of %d cases are unchanged since the last run, and are skipped.", len(unchanged), len(inputs))
    if rank() == 0:
        writer.store.clear_summaries(scored)
    evaluator.run_on(pending)
    by_name: dict[str, CaseResult] = _from_all_ranks(unchanged | writer.results)
    return [by_name[case.name] for case in cases], _from_all_ranks(inputs)


def _gone(store: ResultStore, cases: Sequence[Case]) -> Iterator[CaseResult]:
    for name in store.vanished(cases):
        if kept := outdated_findings(store[name].mark_outdated()):
            logger.warning("%s is no longer in the input. %s", name, kept[0])
            yield CaseResult(name, "", (), [FindingCode.INPUT_GONE.finding("It is no longer in the input."), *kept])


def _inputs(case: Case, scored: bool) -> dict[str, dict[str, Any]]:
    hashes = {role: digest for role, digest in case_hashes(case).items() if scored or role != LABEL}
    inputs = {role: {"path": case.files[role].path, "sha256": digest} for role, digest in hashes.items()}
    for use in (use for use in case.series if use.role in inputs):
        inputs[str(use.role)]["series_uid"] = use.series.uid
    return inputs


def _from_all_ranks(share: dict[str, Any]) -> dict[str, Any]:
    return {name: value for each in gather(share) for name, value in each.items()}
