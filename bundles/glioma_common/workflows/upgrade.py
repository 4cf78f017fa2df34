"""Bringing an output folder of release 0.1 or 0.2 to today's records. No mask, image or verdict is touched."""

import csv
import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, fields, replace
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
from glioma_common.cases.dates import read_dates
from glioma_common.cases.dicom.series_keys import key_of_listed
from glioma_common.core.box import Box
from glioma_common.core.case import MASK, Case, Source
from glioma_common.core.finding import NOTE, WARNING, Finding, FindingCode
from glioma_common.core.geometry import box_of, place
from glioma_common.core.labels import LabelMap
from glioma_common.core.lesion import Lesion
from glioma_common.core.result import CaseResult
from glioma_common.core.scan import Scan
from glioma_common.core.sequences import channels_for, in_order
from glioma_common.errors import InputError
from glioma_common.formats import read_source
from glioma_common.formats.hashes import input_hash
from glioma_common.measure.case import add_measurements
from glioma_common.prediction.predictor import Prediction
from glioma_common.prepare.exam import REFERENCE_ORDER
from glioma_common.report.picture import from_data_url
from glioma_common.report.view import sequences_in, view_in, view_script
from glioma_common.results.case_folder import OUTDATED, VIEW_NAME, CaseFolder
from glioma_common.results.record import RECORD_FORMAT, RECORD_NAME, CaseRecord
from glioma_common.results.store import SCORES, ResultStore
from glioma_common.results.stored_masks import CURRENT, MASKS_NAME, MODELS, save_masks, scan_to_record
from glioma_common.storage.files import atomic, copy_file, file_hash, read_json, write_text
from glioma_common.wording import counted
from glioma_common.workflows.provenance import RUN_KEYS, made_with
from glioma_common.workflows.stored import read_correction, with_images
from monai.data import MetaTensor

logger = logging.getLogger(__name__)

_VOLUMES = {"wt_ml": "WT", "tc_ml": "TC", "et_ml": "ET"}
_CHOSEN = "As the list says."
_DOUBTS = (FindingCode.NOT_CALIBRATED, FindingCode.DOUBTFUL_MASK)


def open_study(store: ResultStore) -> None:
    """Upgrade what an earlier release wrote, and finish any renaming. Any other study is only read."""
    if all(record.name == name and record.format_version == RECORD_FORMAT for name, record in store.records().items()):
        return
    with store.moving_cases():
        if earlier := [name for name, record in store.records().items() if record.format_version < RECORD_FORMAT]:
            _upgrade(store, earlier)
        for name, record in store.records().items():
            if record.name != name:
                store[name].follow_folder_name()


def _upgrade(store: ResultStore, names: list[str]) -> None:
    logger.info("Upgrading %s that an earlier release wrote.", counted(len(names), "case"))
    provenance, series = dict[str, Any](), _series_by_case(store.path / "series.csv")
    with suppress(InputError):  # a run that was killed leaves none
        provenance = read_json(store.path / "provenance.json")
    if not store.record.run:
        _keep_changes(store.path / "changes.csv")
        is_scored = not store.record.files.keys().isdisjoint(SCORES)
        store.remember(
            format_version=RECORD_FORMAT,
            run={key: provenance.get(key) for key in RUN_KEYS} | {"settings": provenance.get("settings", {})},
            scheme=provenance.get("settings", {}).get("output_labels", "brats2018"),
            scored_cases=list(provenance.get("inputs", ())) if is_scored else None,
            series_roles=_chosen_roles([row for rows in series.values() for row in rows]),
            other_series=series[""],
        )
    # They are read together, since one may show whether the day or the month comes first in all.
    visits = {name: record.result.get("visit", "") for name, record in store.records().items()}
    dates = dict(zip(visits, read_dates(list(visits.values())), strict=True))
    for name in names:
        _upgrade_case(store[name], provenance, series[name], dates[name])


def _series_by_case(path: Path) -> dict[str, list[dict[str, Any]]]:
    series = defaultdict(list)
    with suppress(OSError, ValueError, KeyError), path.open(encoding="utf-8-sig", newline="") as stream:
        for cells in csv.DictReader(stream):
            row: dict[str, Any] = {column: cell.removeprefix("'") for column, cell in cells.items()}
            row |= {column: int(row[column]) for column in ("series", "part", "slices")}
            series[row["case"]].append(row | {"role": row["role"] or None})
    return series


def _chosen_roles(rows: Sequence[Mapping[str, Any]]) -> dict[str, str | None]:
    """A chosen series that a check then left out has no role, and a longer reason."""
    chosen = (row for row in rows if row["reason"] == _CHOSEN or (row["role"] and row["reason"].startswith(_CHOSEN)))
    return {key_of_listed(row["series_uid"], row["series"], row["part"]): row["role"] for row in chosen}


def _keep_changes(path: Path) -> None:
    """Some of its figures need masks and dates that were not stored, and return only when the input is run again."""
    if path.is_file() and len(path.read_bytes().splitlines()) > 1:
        copy_file(path, path.with_name(f"{OUTDATED}{path.name}"))


def _upgrade_case(
    folder: CaseFolder, provenance: Mapping[str, Any], series: list[dict[str, Any]], day: date | None
) -> None:
    old, name = read_json(folder.path / RECORD_NAME), folder.path.name
    stored = old.get("result") or {}
    result = _result_of_0_1(stored) if "case" in stored else _result_of_0_2(stored, name)
    files = provenance.get("inputs", {}).get(name, {})
    result.series, result.made_with = series, made_with(provenance, {}) if files else {}
    used = [files[role]["sha256"] for role in result.given_as.values() if role in files]
    record = replace(
        folder.record,
        format_version=RECORD_FORMAT,
        name=result.name,
        key=None,
        inputs=used or old.get("inputs", []),
        input_files=files,
        visit={"date": day},
    )
    for picture, url in old.get("pictures", {}).items():
        if url:
            folder.picture(picture).write_bytes(from_data_url(url))
    if result.volumes and record.scheme and result.name == name:
        with suppress(InputError):  # the case is listed as failed until its mask can be read
            record = _with_masks(folder, record, result)
    hidden = [*folder.pictures().values(), folder.path / VIEW_NAME, folder.path / MASKS_NAME]
    hashes = record.files | {path.name: file_hash(path) for path in hidden if path.exists()}
    replace(record, files=hashes, result=result.to_record()).write(folder.path / RECORD_NAME)


def _result_of_0_1(stored: Mapping[str, Any]) -> CaseResult:
    sequences = tuple(stored["modalities"].split("+"))
    messages = [(WARNING, stored["warnings"]), (NOTE, stored["notes"])]
    findings = [Finding("earlier_release", severity, text) for severity, texts in messages for text in texts]
    result = CaseResult(stored["case"], stored["patient"], sequences, findings, mask_source="model")
    result.given_as = dict(zip(sequences, sequences, strict=True))
    result.volumes = {region: stored[column] for column, region in _VOLUMES.items() if column in stored}
    result.region_confidence = dict.fromkeys(result.volumes, stored["confidence"]) if "confidence" in stored else {}
    result.expectation = {key: stored[key] for key in stored if key.startswith(("validation_", "most_", "expected_"))}
    result.trained_on, result.subsets = stored.get("trained_on", False), stored.get("subsets", {})
    return result


def _result_of_0_2(stored: Mapping[str, Any], name: str) -> CaseResult:
    if not stored:
        message = "The case failed or was removed from the input. Its files' names now start with outdated-."
        return CaseResult(name, name, (), [FindingCode.INPUT_GONE.finding(message)])
    known = {part.name for part in fields(Lesion)}
    lesions = [{key: value for key, value in lesion.items() if key in known} for lesion in stored["lesions"]]
    return CaseResult.from_record({**stored, "lesions": lesions})


def _mask_sources(folder: CaseFolder, record: CaseRecord, result: CaseResult) -> dict[str, list[Source]]:
    """Find the files of the current mask and of the model's own. A mask from another tool may still be in place."""
    if result.mask_source == "given":
        file = record.input_files.get(MASK)
        is_there = file and input_hash(Path(file["path"])) == file["sha256"]
        return {CURRENT: [Source(Path(file["path"]), scheme=record.scheme)]} if file and is_there else {}
    corrections = folder.corrections()
    own = Source(folder.image("model" if record.correction_scheme else "seg"), scheme=record.scheme)
    has_own = own.path.exists() and own.path not in [source.path for source in corrections]
    return {CURRENT: corrections or [own]} | ({MODELS: [own]} if has_own else {})


def _with_masks(folder: CaseFolder, record: CaseRecord, result: CaseResult) -> CaseRecord:
    """Make the hidden copies of the masks, and measure the current one by today's rules."""
    if not (sources := _mask_sources(folder, record, result)):
        return record
    file = read_source(sources.get(MODELS, sources[CURRENT])[0])
    fingerprints = dict.fromkeys(result.sequences, "") | dict(zip(result.sequences, record.voxels, strict=False))
    scan = Scan(
        *(result.name, file.grid, file.file_grid, file.header.binaryblock, result.sequences, fingerprints, []),
        *(result.given_as, in_order(result.sequences, REFERENCE_ORDER)[0], (), (), channels_for(result.sequences)),
    )
    masks = {name: read_correction(Case(result.name, folder.path), each, scan)[0] for name, each in sources.items()}
    with atomic(folder.path / MASKS_NAME) as partial:
        save_masks(partial, masks)
    shown = masks.get(MODELS if result.mask_source == "model" else CURRENT)
    images = _images_of_view(folder.path / VIEW_NAME, shown, scan) if shown else None
    prepared, current = with_images(Case(result.name, folder.path), scan, images), masks[CURRENT]
    doubts = [asdict(finding) for finding in result.findings if finding.code in _DOUBTS]
    record = replace(record, model_result={"region_confidence": result.region_confidence, "findings": doubts})
    # The reference sequence was not stored. It is the one that gives the stored version of the mask.
    for reference in (*result.sequences, scan.reference):
        prepared = replace(prepared, scan=replace(scan, reference=reference))
        mask = Prediction(prepared, scan.sequences, current.values, current.outlined)
        add_measurements(measured := replace(result, findings=list(result.findings), lesions=[]), mask)
        if measured.mask_version == result.mask_version:
            break
    if images is not None:
        write_text(folder.path / VIEW_NAME, view_script(mask, measured.mask_version))
    record = replace(record, scan=scan_to_record(prepared.scan))
    is_same_mask = result.mask_version in ("", measured.mask_version)
    if not is_same_mask or bool(folder.corrections()) != (result.mask_source == "corrected"):
        return record  # it was edited since, and will be measured as any new correction is
    if "ET_estimate" not in result.volumes or "t1c" not in result.sequences:
        result.volumes, result.lesions = measured.volumes, measured.lesions
    result.midline, result.mask_version = measured.midline, measured.mask_version
    return replace(record, measured=folder.mask_hashes())


def _images_of_view(path: Path, shown: LabelMap[MetaTensor], scan: Scan) -> MetaTensor | None:
    """Read 0.2's view. It does not say where its images lie, but where its mask lies in them."""
    if not path.exists():
        return None
    view = view_in(path.read_text(encoding="utf-8"))
    if "depths" not in view.get("mask", {}):
        return None
    runs = view["mask"]
    labels = np.repeat(runs["depths"], np.diff([*runs["starts"], np.prod(runs["shape"])])).reshape(runs["shape"])
    tumour = Box.around(labels)
    if tumour is None or not np.array_equal(labels[tumour.slices], shown.values.as_tensor()[0]):
        return None
    start = np.subtract(box_of(shown.values, scan.grid).start, np.add(runs["start"], tumour.start))
    return place(sequences_in(view), Box(tuple(start), tuple(start + view["shape"]), scan.grid.shape), scan.grid)
