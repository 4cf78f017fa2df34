"""What the size of a study costs."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from glioma_common.cases import find_cases
from glioma_common.results.record import RECORD_NAME
from glioma_common.results.store import ResultStore

from benchmarks.measure import COMMAND, run_python


def growing_study(cases: Path) -> Iterator[str]:
    first, new = find_cases(cases)[:2]
    with tempfile.TemporaryDirectory() as temporary:
        folder, study = Path(temporary), Path(temporary) / "study"
        for visit in ("visit1", "visit2"):
            shutil.copytree(first.folder, folder / "in" / "patient0" / visit)
        run_python(*COMMAND, "segment", folder / "in", study)
        alone, _ = run_python(*COMMAND, "segment", new.folder, folder / "empty")
        yield f"adding a case to an empty folder: {alone:.1f} s"
        store = ResultStore(study)
        originals = list(store.records())
        for earlier, count in pairwise((2, 2, 200, 2000)):
            for number in range(earlier // 2, count // 2):
                copy_patient(store, originals, f"copy{number}")
            run_python(*COMMAND, "report", study)
            seconds, memory = run_python(*COMMAND, "report", study)
            yield f"report on {count} cases, two visits a patient: {seconds:.1f} s, {memory:.2f} GB"
        seconds, memory = run_python(*COMMAND, "segment", new.folder, study)
        yield f"adding a case to those: {seconds:.1f} s, which is {seconds - alone:.1f} s more, {memory:.2f} GB"


def copy_patient(store: ResultStore, originals: list[str], patient: str) -> None:
    for name in originals:
        copy = store[f"{patient}_{name}"]
        shutil.copytree(store[name].path, copy.path, copy_function=os.link)
        copy.follow_folder_name()
        record = copy.record
        result = record.result | {"patient": patient, "former_names": []}
        replace(record, result=result, inputs=[copy.path.name], voxels=[]).write(copy.path / RECORD_NAME)
