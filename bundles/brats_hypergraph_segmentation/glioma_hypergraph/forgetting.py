"""The stage × sequence Dice table."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from operator import itemgetter
from pathlib import Path
from typing import Any

import torch
from glioma_common.core.labels import (
    CAVITY_REGION,
    REGION_LABELS,
    TUMOUR_REGIONS,
    LabelSet,
    in_region,
    regions_in_order,
)
from glioma_common.core.sequences import display_name
from glioma_common.prediction.calibration import Outcome
from glioma_common.scoring.dice import absent_regions, dice, mean_by_region
from glioma_common.storage.files import atomic
from glioma_common.storage.ranks import first_rank_only
from glioma_common.storage.tables import write_csv
from glioma_hypergraph.network import path_of
from glioma_hypergraph.slices import Slices
from monai.networks import eval_mode
from torch import nn

VOLUMES, KEPT_SLICES = "volumes", "kept_slices"
_KEY = itemgetter("stage_sequence", "sequence", "measured_on")
Scores = dict[str, dict[str, float]]  # by sequence, then region


def outcomes_on_slices(network: nn.Module, buffers: list[Slices]) -> Iterator[Outcome]:
    """Score each patient's kept slices as one volume."""
    device = next(network.parameters()).device
    for buffer in buffers:
        path = path_of(network, buffer.sequence)
        for patient, indices in buffer.by_patient.items():
            images, labels = buffer.read(indices.tolist())
            with eval_mode(network):
                found = (torch.cat([path(part.to(device)) for part in images.split(8)]) > 0).cpu().numpy()
            truth, outlined = labels[:, 0].numpy(), buffer.outlined[indices].numpy()
            channels, scores = LabelSet.of_channels(found.shape[1]), {}
            for name, has in zip(REGION_LABELS, outlined.T, strict=True):
                if name in channels.regions and has.any():  # a patient's visits may have outlines of different kinds
                    scores[name] = dice(found[has, channels.channel(name)], in_region(truth[has], name))
            yield Outcome(str(patient), (buffer.sequence,), {}, scores, absent_regions(truth))


def dice_by_sequence(outcomes: Sequence[Outcome], *, where_present: bool = False) -> Scores:
    """Average single sequences' outcomes, each region over the cases in which it was outlined.

    The cavity, and with ``where_present`` every region, counts only where the truth has it.
    """
    scores = defaultdict(list)
    for outcome in outcomes:
        left_out = {region for region in outcome.absent if where_present or region == CAVITY_REGION}
        scores[outcome.subset[0]].append({name: score for name, score in outcome.dice.items() if name not in left_out})
    return {sequence: mean_by_region(own) for sequence, own in scores.items()}


def table_rows(table: list[dict[str, Any]], stages: tuple[str, ...], measured: dict[str, Scores]) -> list[dict]:
    """Return the rows of the last of ``stages``. Forgetting is the fall from where a sequence's own stage left it."""
    rows = []
    for measured_on, scores in measured.items():
        for sequence in sorted(scores, key=stages.index):
            row = {"stage": len(stages), "stage_sequence": stages[-1], "sequence": sequence, "measured_on": measured_on}
            row |= scores[sequence]
            in_own_stage = (each for each in (row, *reversed(table)) if _KEY(each) == (sequence, sequence, measured_on))
            learnt: dict[str, Any] = next(in_own_stage, {})
            for region, score in scores[sequence].items():
                if region in learnt:
                    row[f"{region}_forgetting"] = round(learnt[region] - score, 5)
            rows.append(row)
    return rows


@first_rank_only
def write_table(folder: Path, table: list[dict[str, Any]]) -> None:
    """Write ``stages.csv``, and ``stages.png`` by the measure that the most cells have."""
    from matplotlib.figure import Figure  # slow to import, and inference never needs it

    figures = [*TUMOUR_REGIONS, *(f"{region}_forgetting" for region in TUMOUR_REGIONS)]
    if any(CAVITY_REGION in row for row in table):
        figures += [CAVITY_REGION, f"{CAVITY_REGION}_forgetting"]
    write_csv(folder / "stages.csv", ["stage", "stage_sequence", "sequence", "measured_on", *figures], table)

    measured_on = max((VOLUMES, KEPT_SLICES), key=[row["measured_on"] for row in table].count)
    rows = [row for row in table if row["measured_on"] == measured_on]
    stages = {row["stage"]: display_name(row["stage_sequence"]) for row in rows}
    sequences = list(dict.fromkeys(row["sequence"] for row in rows))
    figure = Figure(figsize=(11, 3.8), layout="constrained")
    figure.suptitle(
        f"Validation Dice on {measured_on.replace('_', ' ')}, and its change since the sequence's own stage"
    )
    regions = regions_in_order(set().union(*rows))
    for axes, region in zip(figure.subplots(1, len(regions), sharey=True, squeeze=False)[0], regions, strict=True):
        cells = torch.full((len(stages), len(sequences)), torch.nan)
        for row in (row for row in rows if region in row):
            y, x = list(stages).index(row["stage"]), sequences.index(row["sequence"])
            cells[y, x] = row[region]
            lost = row.get(f"{region}_forgetting") if row["sequence"] != row["stage_sequence"] else None
            text = f"{row[region]:.2f}" + ("" if lost is None else f"\n({-lost:+.2f})")
            axes.text(x, y, text, ha="center", va="center", color="white" if row[region] > 0.6 else "black")
        axes.imshow(cells.numpy(), cmap="Blues", vmin=0, vmax=1, aspect="auto")
        axes.set_title(region)
        axes.set_xticks(range(len(sequences)), [display_name(sequence) for sequence in sequences])
        axes.set_yticks(range(len(stages)), [f"after stage {stage}: {name}" for stage, name in stages.items()])
    with atomic(folder / "stages.png") as partial:
        figure.savefig(partial, dpi=100)
