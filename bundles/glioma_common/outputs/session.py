"""The ``inference`` and ``evaluation`` run ids: do the cases that are not done, then sum up them all."""

import logging
import platform
from collections.abc import Mapping
from datetime import UTC, datetime
from importlib import metadata
from typing import Any

from glioma_common import __version__
from glioma_common.cases.case import input_hash
from glioma_common.errors import InputError
from glioma_common.files import content_hash, file_hash, write_json
from glioma_common.outputs.results import ResultWriter
from glioma_common.outputs.summaries import write_summaries
from glioma_common.prediction.evaluator import CaseEvaluator
from glioma_common.ranks import gather, join_ranks, rank, share_of, wait_for_all
from glioma_common.scoring.ready_made import ReadyMadeMasks
from glioma_common.settings import as_path

logger = logging.getLogger(__name__)

PROVENANCE_FORMAT = 1
_LIBRARIES = ("monai", "torch", "pytorch-ignite", "numpy", "scipy", "nibabel", "itk", "surface-distance", "openvino")
# These say where things are; what is there counts by its content.
_PLACES = ("dataset_dir", "output_dir", "model_dir", "prediction_dir", "bundle_root", "initialize", "finalize")


def run_cases(
    evaluator: CaseEvaluator,
    writer: ResultWriter,
    *,
    bundle: str,
    dataset_dir: object,
    settings: Mapping[str, Any],
    changed_settings: Mapping[str, Any],
    scored: bool = False,
) -> None:
    """Run ``evaluator`` over this rank's share of the cases, write the summaries, and raise if any case failed.

    Args:
        evaluator: the engine, which has ``writer`` among its handlers.
        writer: writes each case.
        bundle: the bundle's name.
        dataset_dir: where the cases came from.
        settings: the public settings, default or not.
        changed_settings: whatever else the user changed in the config.
        scored: the cases have label maps, and are scored.
    """
    join_ranks()
    cases, folder, model = evaluator.cases.dataset.cases, writer.folder, writer.model
    masks = evaluator.predictions if isinstance(evaluator.predictions, ReadyMadeMasks) else None
    folder.prepare(cases, as_path("dataset_dir", dataset_dir), writes_masks=masks is None, scored=scored)
    wait_for_all()
    settings = {**changed_settings, **settings}
    recipe = {key: value for key, value in settings.items() if key.split("#")[0] not in _PLACES}
    recipe |= {"version": __version__, "scored": scored, "model": model and [model.weights_sha256, model.description]}

    inputs, pending = {}, []
    for index in share_of(range(len(cases))):
        case = cases[index]
        hashes = case.hashes()
        inputs[case.name] = {role: {"path": case.files[role].path, "sha256": hashes[role]} for role in hashes}
        for path in masks.candidates(case) if masks else ():
            hashes[path.name] = input_hash(path)
            inputs[case.name]["prediction"] = {"path": path, "sha256": hashes[path.name]}
        if not scored:
            hashes.pop("label", None)
            inputs[case.name].pop("label", None)
        found = [case.problems, case.warnings, case.patient, scored and case.scheme]
        writer.keys[case.name] = content_hash([recipe, hashes, found])
        if not folder.is_current(case, writer.keys[case.name]):
            pending.append(index)
    if skipped := len(inputs) - len(pending):
        logger.info("%d of %d cases are unchanged since the last run, and are skipped.", skipped, len(inputs))
    if rank() == 0:
        folder.clear_summaries(scored)
    evaluator.run_on(pending)

    shares = gather((inputs, writer.unwritten))
    unwritten = {name: row for _, rows in shares for name, row in rows.items()}
    results = [unwritten.get(case.name) or folder.record(case)["result"] for case in cases]
    if rank() == 0:
        provenance = {
            "format_version": PROVENANCE_FORMAT,
            "bundle": bundle,
            "version": __version__,
            "finished": datetime.now(UTC).isoformat(timespec="seconds"),
            "weights": model and _describe_weights(model),
            "settings": settings,
            "libraries": {"python": platform.python_version(), **_library_versions()},
            "inputs": dict(sorted(item for share, _ in shares for item in share.items())),
        }
        write_json(folder.path / "provenance.json", provenance)
        write_summaries(folder.path, results, provenance, scored=scored)
        folder.record_summaries(scored)
        logger.info("Open %s to see the results.", folder.path / "report.html")
    wait_for_all()  # torchrun ends every rank as soon as one fails
    if failed := [result for result in results if result["status"] == "failed"]:
        raise InputError(
            f"{len(failed)} of {len(cases)} cases failed; {folder.path / 'cases.csv'} lists them. "
            f"{failed[0]['case']}: {failed[0]['warnings'][0]}"
        )


def _describe_weights(model: Any) -> dict[str, Any]:
    path = model.folder / "model.pt"
    return {"path": path, "sha256": file_hash(path), "values_sha256": model.weights_sha256}


def _library_versions() -> dict[str, str]:
    return {name: found.version for name in _LIBRARIES for found in metadata.distributions(name=name)}
