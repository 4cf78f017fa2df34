"""Reruns, other runs, full disks and other machines."""

import errno
import subprocess
import sys

import openpyxl
import pytest
import torch
from glioma_common.prediction.runtime import choose_device
from glioma_common.workflows import case_files

from helpers import BRIEF, assert_same_weights, cases_of, contents, refused, rows, run, succeed
from phantoms import write_phantom


def test_masks_outlast_an_input_that_is_offline(segment, tmp_path):
    (tmp_path / "list.csv").write_text("case,flair\na,in/a/a_flair.nii.gz\n")
    folder = segment(dataset_dir=tmp_path / "list.csv") / "a"
    mask = (folder / "a_seg.nii.gz").read_bytes()
    (tmp_path / "in").rename(tmp_path / "offline")
    for _ in range(2):
        with refused("1 of 1 case failed"):
            segment(dataset_dir=tmp_path / "list.csv")
        row = cases_of(tmp_path / "out")["a"]
        assert row["status"] == "warning" and float(row["wt_ml"]) and row["message"].count("does not exist") == 1
        assert {path.name: path.read_bytes() for path in folder.glob("[!.]*")} == {"a_seg.nii.gz": mask}
    (tmp_path / "offline").rename(tmp_path / "in")
    assert cases_of(segment(dataset_dir=tmp_path / "list.csv"))["a"]["status"] == "ok"
    assert {path.name: path.read_bytes() for path in folder.glob("[!.]*")} == {"a_seg.nii.gz": mask}


def test_a_second_run_is_refused_until_the_first_is_killed(segment, tmp_path):
    (tmp_path / "out").mkdir()
    hold = "import filelock, sys; lock = filelock.FileLock(sys.argv[1]); lock.acquire(); print(flush=True); input()"
    with subprocess.Popen(
        [sys.executable, "-c", hold, tmp_path / "out" / ".lock"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as first:
        first.stdout.readline()
        with refused("Another process is writing"):
            segment()
        first.kill()
    assert len(cases_of(segment())) == 2


def test_a_full_disk_stops_the_run_once_and_spoils_nothing(segment, tmp_path, monkeypatch, caplog):
    output = segment()
    before = contents(output / "a") | contents(output / "b")

    def half_write(_, path):
        path.write_bytes(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, refused("The disk is full", output / "a"):
        patch.setattr(case_files, "save_nifti", half_write)
        segment(modalities="t2")
    assert contents(output / "a") | contents(output / "b") == before and "failed:" not in caplog.text
    assert cases_of(segment(modalities="t2"))["a"]["modalities"] == "t2"


@torch.no_grad()
@pytest.mark.parametrize("fault", ["full", "cut off", "no folder"])
def test_the_engine_works_without_its_cache_and_in_float32(tmp_path, monkeypatch, fault):
    from glioma_common.prediction import openvino_runtime as engine

    def fail(*_):
        raise OSError(errno.ENOSPC, fault)

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    module, image = torch.nn.Conv2d(1, 3, 3).eval(), torch.randn(1, 1, 8, 8)
    if fault == "cut off":
        engine.OpenVinoModule(module)(image)
        next(tmp_path.glob("*/*.xml")).write_text("<net")
    elif fault == "full":
        monkeypatch.setattr(engine.ov, "serialize", fail)
    else:
        (tmp_path / "glioma-bundles").touch()
    asked, compile_model = [], engine.ov.Core.compile_model
    monkeypatch.setattr(
        engine.ov.Core, "compile_model", lambda *given: asked.append(given[-1]) or compile_model(*given)
    )
    torch.testing.assert_close(engine.OpenVinoModule(module)(image), module(image))
    assert asked[0]["INFERENCE_PRECISION_HINT"] == "f32"


def test_ctrl_c_is_no_crash_after_another_thread_has_dropped_the_engine():
    script = """
import signal, threading, torch
from glioma_common.prediction.runtime import choose_runtime
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
held = [choose_runtime("openvino", torch.device("cpu"))]
held[0](torch.nn.Conv2d(1, 3, 3).eval(), torch.zeros(1, 1, 8, 8))
thread = threading.Thread(target=held.clear)
thread.start()
thread.join()
try:
    signal.raise_signal(signal.SIGINT)
except KeyboardInterrupt:
    print("interrupted")
"""
    assert succeed([sys.executable, "-c", script]).strip() == "interrupted"


def test_spawned_workers_train_as_no_workers_do(bundle, few, tmp_path):
    settings = {"dataset_dir": few, **BRIEF, **({"stages": "t2"} if bundle == "hypergraph" else {})}
    run(bundle, "training", output_dir=tmp_path / "plain", num_workers=0, **settings)
    usual = torch.multiprocessing.get_start_method()
    torch.multiprocessing.set_start_method("spawn", force=True)
    try:
        run(bundle, "training", output_dir=tmp_path / "spawned", num_workers=1, **settings)
    finally:
        torch.multiprocessing.set_start_method(usual, force=True)
    assert_same_weights(*(torch.load(tmp_path / name / "model.pt") for name in ("plain", "spawned")))


def test_an_apple_gpu_is_taken_where_there_is_one(monkeypatch, caplog):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    with refused("no Apple GPU"):
        choose_device("mps")
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert choose_device("mps").type == "mps" and "untested" in caplog.text


def test_the_workbook_has_each_table_with_text_as_text(graph_run, tmp_path):
    for seed, name in enumerate(["=1+1", "007", "患者"]):
        write_phantom(tmp_path / "in" / name, seed, ("t2", "seg"))
    run("graph", "evaluation", dataset_dir=tmp_path / "in", model_dir=graph_run, output_dir=tmp_path / "out")
    book = openpyxl.load_workbook(tmp_path / "out" / "results.xlsx")
    assert sorted(book.sheetnames) == sorted(path.stem for path in (tmp_path / "out").glob("*.csv"))
    names, volumes = book["cases"]["A"][1:], book["cases"]["D"][1:]
    assert [(cell.value, cell.data_type) for cell in names] == [("007", "s"), ("=1+1", "s"), ("患者", "s")]
    assert [cell.value for cell in volumes] == [float(row["wt_ml"]) for row in rows(tmp_path / "out" / "cases.csv")]


def test_another_patient_in_the_same_place_or_with_the_same_name_costs_no_mask(segment, tmp_path):
    folder = segment() / "a"
    first = (folder / "a_seg.nii.gz").read_bytes()
    (write_phantom(tmp_path / "other" / "a", 1, ["t2"]) / "a_t2.nii.gz").write_bytes(b"")
    with refused("1 of 1 case failed"):
        segment(dataset_dir=tmp_path / "other")
    assert (folder / "a_seg.nii.gz").read_bytes() == first
    write_phantom(tmp_path / "in" / "a", 2)
    table = cases_of(segment())
    assert {name: row["status"] for name, row in table.items()} == {"a": "ok", "a_2": "failed", "a_3": "ok", "b": "ok"}
    assert (folder / "a_seg.nii.gz").read_bytes() == first and cases_of(segment()) == table
