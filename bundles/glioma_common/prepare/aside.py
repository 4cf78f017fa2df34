"""Images that travel with a case and are not for the network.

They lie in a dictionary of their own, since MONAI's applications hand every tensor that they find to the inferer.
"""

from collections.abc import Mapping
from typing import Any

from monai.data import MetaTensor

ASIDE = "aside"


def set_aside(data: Mapping[str, Any], **images: MetaTensor) -> dict[str, Any]:
    return {**data, ASIDE: {**images, **data.get(ASIDE, {})}}


def sharpest_image(data: Mapping[str, Any]) -> MetaTensor:
    """Return the image as it was before it was resampled for the network."""
    return data.get(ASIDE, {}).get("unresampled", data["image"])


def made_brain_mask(data: Mapping[str, Any]) -> MetaTensor | None:
    return data.get(ASIDE, {}).get("brain")
