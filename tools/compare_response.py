"""Print each patient's response category from the model's masks, beside that from outlines of the enhancing tumour.

    python tools/compare_response.py WORK IN OUTLINES [IN OUTLINES ...] [--model_dir RUN]

WORK gets two output folders, ``model`` and ``outlines``. Run it with .venv's Python.
"""

import argparse
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path

from glioma_common.core.timeline import TimelineRow
from glioma_common.results.store import ResultStore
from glioma_common.workflows.changes import compare_visits
from glioma_graph import bundle_root
from monai.bundle import run


def timelines(folder: Path) -> dict[str, list[TimelineRow]]:
    rows = [row for course in compare_visits(ResultStore(folder).cases()) for row in course.timeline]
    return {patient: list(own) for patient, own in groupby(rows, key=lambda row: row.patient)}


def table(model: Path, outlines: Path) -> Iterator[str]:
    yield "| Patient | Masks | Enhancing mL | Sum of products, mm² | New lesions | By volume | By diameters |"
    yield "|---|---|--:|--:|--:|---|---|"
    theirs = timelines(outlines)
    for patient, ours in timelines(model).items():
        yield _line(patient, "Model", ours)
        yield _line("", "Outlines", theirs[patient])


def _line(patient: str, masks: str, visits: Sequence[TimelineRow]) -> str:
    last = visits[-1]
    volumes = " → ".join(f"{visit.et_ml:.1f}" for visit in visits)
    products = " → ".join("?" if (mm2 := visit.sum_of_products_mm2) is None else f"{mm2:.0f}" for visit in visits)
    new_lesions = "" if last.new_lesions is None else last.new_lesions
    return (
        f"| {patient} | {masks} | {volumes} | {products} | {new_lesions} | `{last.by_volume}` | `{last.by_diameters}` |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", type=Path)
    parser.add_argument("folders", nargs="+", metavar="IN OUTLINES")
    parser.add_argument("--model_dir")
    arguments = parser.parse_args()
    if len(arguments.folders) % 2:
        parser.error("give each IN its OUTLINES")
    config = str(Path(bundle_root()) / "configs" / "inference.json")
    model, outlines = arguments.work / "model", arguments.work / "outlines"
    weights = {"model_dir": arguments.model_dir} if arguments.model_dir else {}
    for images, masks in zip(arguments.folders[::2], arguments.folders[1::2], strict=True):
        run("inference", config_file=config, dataset_dir=images, output_dir=str(model), **weights)
        given = {"prediction_dir": masks, "output_labels": "enhancing"}
        run("measurement", config_file=config, dataset_dir=images, output_dir=str(outlines), **given)
    print("\n".join(table(model, outlines)))


if __name__ == "__main__":
    main()
