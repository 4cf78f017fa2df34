"""Train the classifier of sequences: ``python tools/train_classifier.py DATA``, with .venv's Python.

DATA holds ``train`` and ``validation``. The weights go where the checks read them, and the validation patients only
give the figures that are printed.
"""

import argparse
from collections import Counter
from pathlib import Path

import numpy as np
import torch
from glioma_common.cases import find_cases
from glioma_common.checks.classifier import CLASSES, HEIGHTS, WEIGHTS, SequenceClassifier, as_input
from glioma_common.prepare import AlignSequences, StripSkull
from glioma_common.prepare.preview import Previewer
from glioma_common.prepare.read import read_exam
from glioma_common.storage.files import write_tensors
from glioma_common.training.muon import Muon

from classifier_examples import Patient, example

SHARES = (0.17, 0.28, 0.28, 0.12, 0.08, 0.07)  # of CLASSES; T1 and T1c are the hard pair
BATCH, SLICES = 14, 4


def read_patients(folder: Path) -> list[Patient]:
    """Read each sequence as the checks see it."""
    patients = []
    for case in find_cases(folder):
        exam, _ = read_exam(case, [*case.sequences, "brain_mask"])
        list(StripSkull()(exam))
        if exam.brain:
            list(AlignSequences()(exam))
        previewer = Previewer(exam.best_first()[0].volume, None)
        previews = {name: each.preview or previewer(each.volume, np.eye(4)) for name, each in exam.sequences.items()}
        patients.append({name: preview.values for name, preview in previews.items()})
    return patients


def train(patients: list[Patient], steps: int) -> SequenceClassifier:
    torch.manual_seed(0)
    network, random = SequenceClassifier(), np.random.default_rng(0)
    optimizer = Muon(network.named_parameters(), lr=0.01, weight_decay=0.03)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, 0.01, total_steps=steps, pct_start=0.05, cycle_momentum=False
    )
    for _ in range(steps):
        kinds = random.choice(len(CLASSES), BATCH, p=SHARES)
        examples = (example(CLASSES[kind], patients, random.uniform(0.15, 0.8, SLICES), random) for kind in kinds)
        logits = network(torch.stack([as_input(slices) for slices in examples]))
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(logits, torch.as_tensor(kinds), label_smoothing=0.002).backward()
        optimizer.step()
        schedule.step()
    return network.eval()


@torch.no_grad()
def report(network: SequenceClassifier, patients: list[Patient], count: int = 100) -> None:
    random = np.random.default_rng(1)
    for kind in CLASSES:
        inputs = (as_input(example(kind, patients, HEIGHTS, random)) for _ in range(count))
        seen = Counter(CLASSES[int(network(each[None]).argmax())] for each in inputs)
        print(f"{count} degraded examples of {kind} were taken for: {dict(seen.most_common())}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--steps", type=int, default=3000)
    parser.add_argument("--output", type=Path, default=WEIGHTS)
    arguments = parser.parse_args()
    torch.set_num_threads(1)  # results repeat only with the same number
    network = train(read_patients(arguments.data / "train"), arguments.steps)
    write_tensors(arguments.output, network.state_dict())
    report(network, read_patients(arguments.data / "validation"))


if __name__ == "__main__":
    main()
