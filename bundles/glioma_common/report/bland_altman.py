"""``bland_altman.png``: each case's error in volume against its size, with the bias and the limits of agreement."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from glioma_common.core.labels import REGION_NAMES
from glioma_common.scoring.agreement import VolumePairs, bland_altman, intraclass_correlation
from glioma_common.storage.files import atomic

BLAND_ALTMAN_PICTURE = "bland_altman.png"
_LINES = {"upper_limit_ml": ("+1.96 SD", "--"), "bias_ml": ("Bias", "-"), "lower_limit_ml": ("−1.96 SD", "--")}


def draw_bland_altman(path: Path, regions: Mapping[str, VolumePairs]) -> None:
    from matplotlib.figure import Figure  # slow to import, and inference never needs it

    figure = Figure(figsize=(4.6 * len(regions), 3.9), layout="constrained")
    for axes, (region, pairs) in zip(figure.subplots(1, len(regions), squeeze=False)[0], regions.items(), strict=True):
        _draw_region(axes, REGION_NAMES[region].capitalize(), pairs)
    with atomic(path) as partial:
        figure.savefig(partial, dpi=150)


def _draw_region(axes: Any, name: str, pairs: VolumePairs) -> None:
    figures = bland_altman(pairs) | intraclass_correlation(pairs)
    axes.axhline(0, color="lightgrey", linewidth=1)
    if "bias_low" in figures:
        axes.axhspan(figures["bias_low"], figures["bias_high"], color="grey", alpha=0.15, linewidth=0)
    axes.scatter(pairs.means, pairs.differences, s=20, color="#0072b2", alpha=0.8, linewidths=0, zorder=3)
    for key, (label, style) in _LINES.items():
        if key in figures:
            axes.axhline(figures[key], color="black", linewidth=1, linestyle=style)
        if key in figures and (key == "bias_ml" or figures["sd_ml"]):  # without spread, the three lines are one
            text = f"{label}\n{figures[key]:.1f}".replace("-", "−")
            axes.text(1.02, figures[key], text, transform=axes.get_yaxis_transform(), va="center", size=9)
    icc = f", ICC {figures['icc']:.2f}" if "icc" in figures else ""
    axes.set_title(f"{name} (n = {len(pairs.true)}{icc})", size=11)
    axes.set(xlabel="Mean of mask and reference (mL)", ylabel="Mask minus reference (mL)")
    largest = pairs.means.max() or 1
    axes.set_xlim(-0.03 * largest, 1.05 * largest)
    axes.margins(y=0.12)
    axes.spines[["top", "right"]].set_visible(False)
