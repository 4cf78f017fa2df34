"""Three planes through a case's tumour, with the regions outlined."""

import base64
import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from glioma_common.core.geometry import box_of, grid_of
from glioma_common.core.grid import Grid
from glioma_common.core.labels import CAVITY, REGION_LABELS, in_region
from glioma_common.core.morphology import dilate, erode
from glioma_common.core.sequences import SEQUENCES, display_name
from glioma_common.prepare.prepared import PreparedCase
from monai.data import MetaTensor
from nibabel.affines import from_matvec
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage
from torch.nn.functional import grid_sample

SIDE = 256  # pixels of a panel
_BEST_FOR_CORE_AND_OEDEMA: list[list[str]] = [["t1c", "t1"], ["flair", "t2"]]
_PIXELS = np.r_[np.indices((SIDE, SIDE)).reshape(2, -1), np.ones((1, SIDE**2))]
_CROSS = ndimage.generate_binary_structure(2, 1)
# They can be told apart with colour blindness too.
COLOURS = {"WT": "#56b4e9", "TC": "#ff6e4a", "ET": "#f0e442", "RC": "#e58fff"}


@dataclass(frozen=True)
class Plane:
    """A view along the RAS axis ``normal``. The axes ``across`` and ``down`` both fall, as radiologists view them."""

    name: str
    normal: int
    across: int
    down: int
    left: str
    right: str

    def pixels(self, middle: np.ndarray, spans: np.ndarray) -> np.ndarray:
        """Return the map from a panel's (row, column, 1) to (x, y, z, 1), where it covers ``spans`` of the axes."""
        axes, matrix = [self.down, self.across], np.c_[np.zeros((4, 2)), [*middle, 1]]
        matrix[axes, [0, 1]] = -spans[axes] / (SIDE - 1)
        matrix[axes, 2] += spans[axes] / 2
        return matrix


PLANES = (Plane("axial", 2, 0, 1, "R", "L"), Plane("coronal", 1, 0, 2, "R", "L"), Plane("sagittal", 0, 1, 2, "A", "P"))


def as_jpeg(picture: Image.Image, quality: int = 72, optimize: bool = True) -> bytes:
    picture.save(encoded := io.BytesIO(), "JPEG", quality=quality, subsampling=0, optimize=optimize)
    return encoded.getvalue()


def side_by_side(panels: Sequence[Image.Image]) -> Image.Image:
    return Image.fromarray(np.hstack(list(map(np.asarray, panels))))


def from_data_url(url: str) -> bytes:
    return base64.b64decode(url.partition(",")[2])


def case_picture(case: PreparedCase, labels: MetaTensor) -> Image.Image:
    """Outline ``labels`` on the best sequence for the core, and in a fourth panel on the best for oedema."""
    scan = case.scan
    pairs = ([name for name in pair if name in scan.sequences] for pair in _BEST_FOR_CORE_AND_OEDEMA)
    shown = [*(names[0] for names in pairs if names), *(name for name in scan.sequences if name not in SEQUENCES)][:2]
    if shown[0] == "t1":
        shown.reverse()  # a plain T1 shows the least
    panels = [(plane, shown[0]) for plane in PLANES] + [(PLANES[0], sequence) for sequence in shown[1:]]

    # Positions are indices of the reference's grid.
    grid, image = scan.grid, case.sharpest_image
    first, last = grid_of(image).extent_in(grid)
    middle, span = (first + last) / 2, ((last - first) * grid.spacing).max()
    through = _thickest_place([case.truth.values, labels] if case.truth else [labels], grid, middle)
    drawn = []
    for plane, sequence in panels:
        pixels = plane.pixels(np.where(np.arange(3) == plane.normal, through, middle), 1.12 * span / grid.spacing)
        drawn.append(draw_panel(case, labels, sequence, plane, grid.affine @ pixels))
    return side_by_side(drawn)


def draw_panel(case: PreparedCase, labels: MetaTensor, sequence: str, plane: Plane, pixels: np.ndarray) -> Image.Image:
    """Draw a sequence and the outlines of ``labels``. ``pixels`` maps a row and a column to millimetres."""
    smooth, nearest = _sample(case.sharpest_image, case.scan.channels.index(sequence), pixels, "bilinear", "nearest")
    grey = np.clip((smooth + 3) / 8.5, 0, 1) * (nearest != 0)
    panel = Image.fromarray((255 * grey).astype(np.uint8)).convert("RGB")
    _outline(panel, *_sample(labels, 0, pixels, "nearest"))
    _mark(panel, plane, sequence)
    return panel


def _thickest_place(masks: list[MetaTensor], grid: Grid, otherwise: np.ndarray) -> np.ndarray:
    """Return a voxel on the slices with the most tumour, of the first mask that is not empty."""
    for mask in masks:
        if (labels := mask.as_tensor()[0].numpy()).any():
            labels = np.where(labels == CAVITY, 1, labels)  # so that the core weighs the most
            z = labels.sum(axis=(0, 1)).argmax()
            y = labels[:, :, z].sum(axis=0).argmax()
            x = (labels.sum(axis=(1, 2)) * (labels[:, y, z] > 0)).argmax()
            return np.add(box_of(mask, grid).start, (x, y, z))
    return otherwise


def _sample(image: MetaTensor, channel: int, pixels: np.ndarray, *modes: str) -> Iterator[np.ndarray]:
    values, sides = image.as_tensor()[None, channel : channel + 1].float(), np.array(image.shape[1:])
    # PyTorch counts from -1 to 1, and begins with the last axis.
    to_unit = (from_matvec(np.diag(2 / sides), 1 / sides - 1) @ np.linalg.solve(grid_of(image).affine, pixels))[2::-1]
    places = torch.from_numpy((to_unit @ _PIXELS).astype(np.float32)).T[None, None, None]
    for mode in modes:
        padding = "zeros" if mode == "nearest" else "border"
        yield grid_sample(values, places, mode, padding, align_corners=False).view(SIDE, SIDE).numpy()


def _outline(panel: Image.Image, labels: np.ndarray) -> None:
    for region in REGION_LABELS:
        inside = in_region(labels, region)
        if not inside.any():
            continue
        # The core's line runs just outside it, where the enhancing rim's line cannot hide it.
        edge = erode(inside, _CROSS) if region in ("ET", "RC") else dilate(inside, _CROSS)
        panel.paste(COLOURS[region], mask=Image.fromarray(edge ^ inside))


def _mark(panel: Image.Image, plane: Plane, sequence: str) -> None:
    draw, font = ImageDraw.Draw(panel), ImageFont.load_default(13)
    draw.rectangle((0, 0, SIDE - 1, SIDE - 1), outline="#606060")  # so that a mark is not read as the next panel's
    draw.text((5, SIDE / 2), plane.left, "white", font, anchor="lm")
    draw.text((SIDE - 5, SIDE / 2), plane.right, "white", font, anchor="rm")
    draw.text((5, 4), f"{display_name(sequence)}, {plane.name}", "#c8c8c8", ImageFont.load_default(11))
