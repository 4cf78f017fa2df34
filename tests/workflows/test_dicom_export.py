"""From a made-up scanner's export to the tables and the SEG, through the real configs."""

import json
import shutil
import socket
import threading

import nibabel as nib
import numpy as np
import pydicom
import pytest
from glioma_common.prepare import StripSkull
from glioma_common.prepare.merge import merge
from glioma_graph import GraphInferer

from helpers import BRIEF, cases_of, contents, description, mask_of, refused, rows, run, save
from independent import complaints_about, read_with_dcmqi
from phantom_dicom import PATIENT, as_enhanced, mr_series, write_files
from phantoms import AFFINE, phantom, write_phantom

DESCRIPTIONS = {"flair": "FLAIR Müller", "t1": "T1 pre", "t1c": "T1 post", "t2": "=T2"}
PRIVATE = ("müller", "jürgen", PATIENT["PatientBirthDate"], PATIENT["AccessionNumber"].lower())


def write_exam(folder, seed=20, sequences=tuple(DESCRIPTIONS), enhanced=False, **tags):
    for number, sequence in enumerate(sequences, start=1):
        files = mr_series(phantom(seed)[sequence], AFFINE, DESCRIPTIONS[sequence], number, **tags)
        write_files(folder, [as_enhanced(files[::-1])] if enhanced else files)
    return folder


@pytest.mark.parametrize("enhanced", [False, True])
def test_an_export_gives_the_mask_of_its_nifti_and_a_seg_of_it(graph_run, tmp_path, enhanced):
    write_exam(tmp_path / "in", enhanced=enhanced)
    write_phantom(tmp_path / "in" / "converted", 20)
    run("graph", "inference", dataset_dir=tmp_path / "in", model_dir=graph_run, output_dir=tmp_path / "out")
    mask, path = nib.load(tmp_path / "out" / "P1" / "P1_seg.nii.gz"), tmp_path / "out" / "P1" / "P1_seg.dcm"
    assert np.allclose(mask.affine, AFFINE) and set(np.unique(mask.dataobj)) == {0, 1, 2, 4}
    assert np.array_equal(mask.dataobj, mask_of(tmp_path / "out", "converted"))

    seg, source = pydicom.dcmread(path), mr_series(phantom(20)["t1c"], AFFINE, "", 3)[0]
    assert (seg.StudyInstanceUID, seg.PatientName) == (source.StudyInstanceUID, PATIENT["PatientName"])
    assert seg.ReferencedSeriesSequence[0].SeriesInstanceUID == source.SeriesInstanceUID
    assert seg.SegmentationType == "BINARY" and "research" in seg.SeriesDescription
    described = [
        (item.SegmentedPropertyTypeCodeSequence[0].CodeValue, item.SegmentAlgorithmType) for item in seg.SegmentSequence
    ]
    assert described == [(code, "AUTOMATIC") for code in ("6574001", "79654002", "C113842")]
    assert np.array_equal(np.take([0, 1, 2, 4], read_with_dcmqi(path, mask, tmp_path)), mask.dataobj)
    assert complaints_about(path) == []


def test_the_network_is_loaded_while_the_first_exam_is_aligned(graph_run, tmp_path, monkeypatch):
    order, is_loaded, export = [], threading.Event(), write_exam(tmp_path / "in")

    def strip(*_):
        order.append("stripped")
        return []

    def warm_up(*_):
        order.append("loaded")
        is_loaded.set()

    def merge_once_loaded(*arguments):
        is_loaded.wait(60)
        order.append("read")
        return merge(*arguments)

    monkeypatch.setattr(StripSkull, "__call__", strip)
    monkeypatch.setattr(GraphInferer, "warm_up", warm_up)
    monkeypatch.setattr("glioma_common.prepare.load.merge", merge_once_loaded)
    for output in ("first", "second"):
        is_loaded.clear()
        run("graph", "inference", dataset_dir=export, model_dir=graph_run, output_dir=tmp_path / output)
    assert order == ["stripped", "loaded", "read"] * 2


def test_nothing_but_the_seg_names_the_patient_and_no_connection_is_made(
    graph_run, tmp_path, caplog, capsys, monkeypatch
):
    export = write_exam(tmp_path / "Müller_Jürgen_19570312" / "A7734", sequences=("flair", "t2"))
    write_files(
        export,
        mr_series(phantom(0)["t1"], AFFINE, "T1 post JÜRGEN", 7)[::3][:-2]
        + mr_series(phantom(0)["t1"], AFFINE, "T1 post JÜRGEN", 7)[-1:],
    )
    (export / "MÜLLER.MR.1.IMA").write_bytes(bytes(128) + b"DICM")
    save(export / "müller_seg.nii", phantom(20)["seg"], np.diag([4, 4, 4, 1]))
    monkeypatch.setattr(socket.socket, "connect", None)
    run("graph", "inference", dataset_dir=export.parent, model_dir=graph_run, output_dir=tmp_path / "out")
    with refused("…_seg.nii lies on another grid"):
        run("graph", "evaluation", dataset_dir=export.parent, model_dir=graph_run, output_dir=tmp_path / "scores")
    run("graph", "inference", check=True, dataset_dir=export.parent)
    written = contents(tmp_path / "out") | contents(tmp_path / "scores")
    texts = [
        content.decode(errors="ignore")
        for path, content in written.items()
        if path.suffix not in (".dcm", ".gz", ".xlsx")
    ]
    texts += [json.dumps(json.loads(text), ensure_ascii=False) for text in texts if text.startswith("{")]
    ours = [record.getMessage() for record in caplog.records if not record.name.startswith("monai")]
    said = [line for line in capsys.readouterr().out.splitlines() if "> dataset_dir" not in line]  # the runner's echo
    everything = " ".join([*texts, *ours, *said, *map(str, written)]).lower()
    assert [word for word in PRIVATE if word in everything] == []
    assert "missing slice" in cases_of(tmp_path / "out")["P1"]["message"]
    assert [(row["description"], row["role"]) for row in rows(tmp_path / "out" / "series.csv")] == [
        ("FLAIR …", "flair"),
        ("'=T2", "t2"),
        ("T1 post …", ""),
    ]
    assert "(estimate)" in pydicom.dcmread(tmp_path / "out" / "P1" / "P1_seg.dcm").SegmentSequence[2].SegmentLabel


def test_a_rerun_skips_a_renamed_export_and_follows_an_edited_series_csv(graph_run, tmp_path):
    export = write_exam(tmp_path / "in", sequences=("flair", "t2"))
    settings = {"dataset_dir": export, "model_dir": graph_run, "output_dir": export / "results"}
    run("graph", "inference", **settings)
    before = contents(export / "results" / "P1")
    for path in [path for path in export.iterdir() if path.is_file()]:
        path.rename(path.with_name(f"{path.name[::-1]}.dcm"))
    run("graph", "inference", **settings)
    table = export / "results" / "series.csv"
    assert contents(export / "results" / "P1") == before and len(rows(table)) == 2
    table.write_text(table.read_text().replace(",t2,", ",,"))
    run("graph", "inference", **settings, series_roles=table)
    assert cases_of(export / "results")["P1"]["modalities"] == "flair"


def test_a_damaged_series_costs_only_itself_and_an_empty_mask_has_a_seg(graph_run, tmp_path):
    damaged = next(write_exam(tmp_path / "in" / "flair", sequences=("flair",), SeriesNumber=5).iterdir())
    damaged.write_bytes(damaged.read_bytes()[:-100])
    write_exam(tmp_path / "in", sequences=("t1", "t2"))
    nothing = {"postprocessing#transforms#1#min_ml": 5000}
    run("graph", "inference", dataset_dir=tmp_path / "in", model_dir=graph_run, output_dir=tmp_path / "out", **nothing)
    row = cases_of(tmp_path / "out")["P1"]
    assert (row["status"], row["modalities"], row["wt_ml"]) == ("warning", "t1+t2", "0.0")
    assert "is cut off" in rows(tmp_path / "out" / "series.csv")[-1]["reason"]
    assert not pydicom.dcmread(tmp_path / "out" / "P1" / "P1_seg.dcm").pixel_array.any()


def test_exports_with_segs_train_and_are_scored(graph_run, tmp_path):
    for seed in range(2):
        write_exam(tmp_path / "in", seed, PatientID=f"P{seed}")
    run("graph", "inference", dataset_dir=tmp_path / "in", model_dir=graph_run, output_dir=tmp_path / "out")
    for path in (tmp_path / "out").glob("*/*.dcm"):
        shutil.copy(path, tmp_path / "in")
    settings = {"dataset_dir": tmp_path / "in", "all_subsets": False}
    run("graph", "evaluation", **settings, model_dir=graph_run, output_dir=tmp_path / "scores")
    assert {row["dice"] for row in rows(tmp_path / "scores" / "metrics.csv")} == {"1.0"}
    assert "automatic_label" in cases_of(tmp_path / "scores")["P0"]["findings"]
    run("graph", "training", dataset_dir=tmp_path / "in", output_dir=tmp_path / "run", **BRIEF)
    assert len(description(tmp_path / "run")["trained_on"]) == 4
