"""``comparison.png``: each subset's difference in Dice, with its interval."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from glioma_common.core.sequences import display_names
from glioma_common.scoring.paired import MEAN
from glioma_common.scoring.table import FULLEST
from glioma_common.storage.files import atomic
from matplotlib.figure import Figure

_TITLES = {"WT": "Whole tumour", "TC": "Core", "ET": "Enhancing", MEAN: "Mean of the regions"}


def draw_comparison(path: Path, rows: Sequence[Mapping[str, Any]], names: Sequence[str]) -> None:
    dice = {region: [row for row in rows if (row["region"], row["metric"]) == (region, "dice")] for region in _TITLES}
    labels = [f"{_label(row['modalities'])} (n = {row['n']})" for row in dice[MEAN]]
    lines = {row["modalities"]: line for line, row in enumerate(dice[MEAN])}
    figure = Figure(figsize=(12, 1.6 + 0.3 * len(labels)), layout="constrained")
    figure.suptitle(f"Dice of B ({names[1]}) minus A ({names[0]}), with 95% confidence intervals", parse_math=False)
    figure.supxlabel("Percentage points. To the right of the line, B is better", fontsize=10)
    for axes, region in zip(figure.subplots(1, len(_TITLES), sharex=True, sharey=True), _TITLES, strict=True):
        axes.axvline(0, color="grey", linewidth=1)
        for row in dice[region]:
            margin = 100 * (row["high"] - row["difference"]) if "high" in row else None
            colour = "black" if row["modalities"] == MEAN else "#0072b2"
            axes.errorbar(100 * row["difference"], lines[row["modalities"]], xerr=margin, fmt="o", color=colour)
        axes.set(title=_TITLES[region], yticks=range(len(labels)), yticklabels=labels, ylim=(len(labels) - 0.5, -0.5))
    with atomic(path) as partial:
        figure.savefig(partial, dpi=100)


def _label(subset: str) -> str:
    special = {MEAN: "Mean of the subsets", FULLEST: "Each with all its sequences"}
    return special.get(subset) or display_names(subset.split("+"))
