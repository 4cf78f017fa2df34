"""Pictures in true axial planes: a lesion with its diameters, and two visits side by side."""

from collections.abc import Sequence

import numpy as np
from glioma_common.core.geometry import grid_of
from glioma_common.core.lesion import Lesion, Nodule
from glioma_common.core.sequences import Subset, in_order
from glioma_common.measure.lesions import pieces_of
from glioma_common.prediction.predictor import Prediction
from glioma_common.report.picture import PLANES, SIDE, draw_panel, side_by_side
from PIL import Image, ImageDraw

LESIONS_SHOWN = 4
_FOR_OEDEMA = ("flair", "t2", "t1c", "t1")


def draw_lesions(mask: Prediction, lesions: Sequence[Lesion]) -> Image.Image:
    """Draw the largest of one or more lesions, and their further measurable nodules, in the planes of the diameters."""
    shown: list[tuple[str, Lesion | Nodule, Sequence[str]]] = []
    for lesion in lesions[:LESIONS_SHOWN]:
        shown.append((str(lesion.number), lesion, ("t1c",) if lesion.measured_on == "enhancing" else _FOR_OEDEMA))
        further = (nodule for nodule in lesion.nodules if nodule.measurable and nodule.ends != lesion.ends)
        shown += [(f"{lesion.number}, nodule {nodule.number}", nodule, ("t1c",)) for nodule in further]
    return side_by_side([_with_diameters(mask, *each) for each in shown[:LESIONS_SHOWN]])


def _with_diameters(mask: Prediction, name: str, measured: Lesion | Nodule, order: Sequence[str]) -> Image.Image:
    ends, span = np.array(measured.ends), max(1.8 * measured.long_mm, 70)
    middle = ends[:2].mean(axis=0)
    panel = _panel(mask, in_order(mask.prepared.scan.sequences, order)[0], middle, span, np.eye(4))
    draw, pixels = ImageDraw.Draw(panel), (SIDE - 1) * (0.5 - (ends - middle)[:, :2] / span)
    for line in (pixels[:2], pixels[2:]):
        draw.line(line.ravel().tolist(), "#00ff9c", 2)
    text = f"{name}: {measured.long_mm:.0f} x {measured.short_mm:.0f} mm"
    draw.text((5, SIDE - 5), text, "#00ff9c", anchor="ld", font_size=13, stroke_width=2, stroke_fill="black")
    return panel


def draw_visits(visits: Sequence[Prediction], placement: np.ndarray, shared: Subset) -> Image.Image:
    """Draw one plane of both visits, through the largest lesion. ``placement`` maps the later to the earlier."""
    corners = grid_of(visits[1].prepared.image).corners()
    middle, placements = corners.mean(axis=0), (placement, np.eye(4))
    for mask, to_own in zip(visits, placements, strict=True):  # the later visit's lesion, if it has one
        for piece, grid in list(pieces_of(mask.labels))[:1]:
            middle[2] = np.linalg.solve(to_own, grid.affine @ (*np.argwhere(piece == piece.max()).mean(axis=0), 1))[2]
    pairs = dict.fromkeys(
        tuple(in_order(shared or mask.prepared.scan.sequences, order)[0] for mask in visits)
        for order in (("t1c", *_FOR_OEDEMA), _FOR_OEDEMA)
    )
    span = 1.1 * np.ptp(corners[:, :2], axis=0).max()
    return side_by_side(
        [
            _panel(mask, sequence, middle, span, to_own)
            for sequences in pairs
            for mask, sequence, to_own in zip(visits, sequences, placements, strict=True)
        ]
    )


def _panel(mask: Prediction, sequence: str, middle: np.ndarray, span: float, to_own: np.ndarray) -> Image.Image:
    pixels = to_own @ PLANES[0].pixels(middle, np.full(3, span))
    return draw_panel(mask.prepared, mask.labels, sequence, PLANES[0], pixels)
