"""Measure what the graph bundle's model card says beyond Dice by subset.

    python tools/assess.py faults|resections|graph|tumour_free CASES [--model_dir RUN]

``faults`` spoils labelled BraTS cases, and ``resections`` operates on them. ``graph`` cuts the graph layers out, and
``tumour_free`` gives the volume found where there is none. Run it with .venv's Python.
"""

import argparse
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean

import numpy as np
import torch
from glioma_common.cases import find_cases
from glioma_common.commands.calibrate import validation_config
from glioma_common.core.case import Case
from glioma_common.core.sequences import SEQUENCES, SUBSETS
from glioma_common.errors import InputError
from glioma_common.scoring.dice import SubsetDice
from glioma_graph import Segmenter, bundle_root
from monai.transforms import CropForeground, ResizeWithPadOrCrop

from faults import TO_NOTICE, TO_REPAIR, Patient
from surgery import resections


def under_faults(segmenter: Segmenter, cases: Sequence[Case]) -> Iterator[str]:
    faults = {"no fault": lambda patient, _: patient.images(), **TO_REPAIR, **TO_NOTICE}
    scores = defaultdict(list)
    statuses: dict[str, Counter[str]] = defaultdict(Counter)
    for other, case in zip([cases[-1], *cases], cases, strict=False):
        patient, other_patient = Patient.read(case), Patient.read(other)
        for name, fault in faults.items():
            try:
                result = segmenter(**fault(patient, other_patient))
                scores[name].append((patient.dice(result.mask), result.volumes["WT"]))
                statuses[name][result.status] += 1
            except InputError:
                scores[name].append((np.nan, np.nan))
                statuses[name]["failed"] += 1
    clean = np.array(scores["no fault"])
    for name, found in scores.items():
        (dice, volume), figures = np.array(found).T, "no mask"
        if np.isfinite(dice).any():
            fall, growth = np.nanmax(clean[:, 0] - dice), np.nanmedian(volume / clean[:, 1]) - 1
            figures = f"whole-tumour Dice {np.nanmean(dice):.3f}, worst fall {fall:.3f}, median volume {growth:+.0%}"
        yield f"{name}: {figures}; {dict(statuses[name])}"


def after_resection(segmenter: Segmenter, cases: Sequence[Case]) -> Iterator[str]:
    figures = defaultdict(list)
    for patient in map(Patient.read, cases):
        for kind, images, cavity in resections(patient):
            for given in (images, {"t1c": images["t1c"]}):
                result = segmenter(**given)
                assert result.mask is not None and result.cavity_ml is not None
                called_tumour = np.mean(np.asarray(result.mask.dataobj)[cavity] > 0)
                figures[kind, result.modalities].append(
                    (called_tumour, abs(1000 * result.cavity_ml / cavity.sum() - 1))
                )
    for (kind, sequences), found in figures.items():
        (tumour, error), passed = np.median(found, axis=0), np.less(found, (0.2, 0.3)).all(axis=1).sum()
        yield (
            f"{kind}, from {sequences}: in the median {tumour:.0%} is called tumour, and the volume is "
            f"{error:.0%} off; {passed} of {len(found)} are under 20% and 30%"
        )


@torch.no_grad()
def graph_layers(folder: Path, model_dir: Path) -> Iterator[str]:
    evaluator = validation_config(model_dir, folder, {"engine": "pytorch"}).get_parsed_content("evaluator")
    scorer = SubsetDice()
    scorer.attach(evaluator)
    network = evaluator.network.eval()

    correlations = defaultdict(list)
    for case in evaluator.cases:
        image = ResizeWithPadOrCrop(network.architecture["window"])(CropForeground(torch.abs)(case.image))
        features = [
            encoder(image.as_subclass(torch.Tensor)[None, [index]]) for index, encoder in enumerate(network.encoders)
        ]
        for subset in SUBSETS[:-1]:
            filled = network.fill_in(features, torch.tensor([[sequence in subset for sequence in SEQUENCES]]))
            for level in network.graph_levels():
                for index in (index for index, sequence in enumerate(SEQUENCES) if sequence not in subset):
                    pair = filled[level][0].unflatten(0, (len(SEQUENCES), -1))[index], features[index][level][0]
                    # Without each channel's mean, which a constant could match.
                    made, real = ((part - part.mean(dim=(1, 2, 3), keepdim=True)).flatten() for part in pair)
                    correlations[level].append(float(torch.cosine_similarity(made, real, dim=0)))
    for level, values in correlations.items():
        yield f"correlation of filled-in and real features at level {level}: {fmean(values):.2f}"

    layers = network.graph_layer, network.voxel_graphs
    for name, (network.graph_layer, network.voxel_graphs) in {
        "the whole network": layers,
        "the bottleneck's graph cut out": (None, layers[1]),
        "all graphs cut out": (None, torch.nn.ModuleDict()),
    }.items():
        yield f"mean Dice with {name}: {scorer.validate(evaluator)['mean_dice']:.3f}"


def tumour_free(model_dir: Path, folder: Path) -> Iterator[str]:
    for modalities in (None, "flair"):
        for result in Segmenter(model_dir, modalities=modalities).cohort(folder):
            yield f"{result.name}, from {result.modalities}: {result.volumes.get('WT', np.nan):.1f} mL, {result.status}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=("faults", "resections", "graph", "tumour_free"))
    parser.add_argument("cases", type=Path, metavar="CASES")
    parser.add_argument("--model_dir", type=Path, metavar="RUN", default=Path(bundle_root()) / "models")
    arguments = parser.parse_args()
    if arguments.part == "graph":
        lines = graph_layers(arguments.cases, arguments.model_dir)
    elif arguments.part == "faults":
        lines = under_faults(Segmenter(arguments.model_dir), find_cases(arguments.cases))
    elif arguments.part == "resections":
        lines = after_resection(Segmenter(arguments.model_dir), find_cases(arguments.cases))
    else:
        lines = tumour_free(arguments.model_dir, arguments.cases)
    for line in lines:
        print(line, flush=True)


if __name__ == "__main__":
    main()
