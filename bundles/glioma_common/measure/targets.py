"""Target lesions: which parts of a tumour are in the sum of products, from the baseline on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from glioma_common.core.lesion import Lesion
from glioma_common.measure.nodules import HOLLOW_ML
from glioma_common.measure.tracks import Origins

MOST_TARGETS = 3
PRODUCT_GROWTH, VOLUME_GROWTH = 1.25, 1.4  # the factors of progression
CLEAR_GROWTH_MM = 5  # in each diameter, of what was too small to measure
SPECK_MM = 3  # a lesion that grows from a shorter spot at the baseline counts as new


@dataclass(frozen=True)
class Spot:
    """What can be a target: a nodule, or a whole lesion of a tumour that does not enhance."""

    long_mm: float
    short_mm: float
    measurable: bool
    volume_ml: float
    thin_rim: bool = False
    enclosed_ml: float = 0.0
    rim_ml: float = 0.0

    @property
    def product_mm2(self) -> float:
        return 0.0 if self.thin_rim else round(self.long_mm * self.short_mm, 2)

    def has_outgrown(self, earlier: "Spot") -> bool:
        if not self.measurable or earlier.thin_rim:
            return self.measurable
        if earlier.measurable:
            return self.product_mm2 >= PRODUCT_GROWTH * earlier.product_mm2
        return self.product_mm2 >= (earlier.long_mm + CLEAR_GROWTH_MM) * (earlier.short_mm + CLEAR_GROWTH_MM)


def spots_of(lesions: Sequence[Lesion], region: str) -> list[Spot]:
    """Return the nodules if the ``region`` is ``ET``, and else the whole lesions, in the order of their numbers."""
    spots = []
    for each in lesions:
        if region == "WT" and each.wt_long_mm is not None:
            spots.append(Spot(each.wt_long_mm, each.wt_short_mm or 0, bool(each.wt_measurable), each.wt_ml or 0))
        elif region == "ET" and each.nodules:
            spots += [
                Spot(one.long_mm, one.short_mm, one.measurable, one.et_ml, one.thin_rim, one.enclosed_ml, one.rim_ml)
                for one in each.nodules
            ]
        elif region == "WT" or each.et_ml:  # an earlier release measured it, and kept no mask to measure again
            spots.append(Spot(each.long_mm, each.short_mm, each.measurable, each.et_ml or each.wt_ml or 0))
    return spots


@dataclass(frozen=True)
class _Followed:
    spot: Spot
    smallest: Spot  # since the baseline
    is_target: bool
    is_new: bool
    is_unclear_ring: bool = False  # then ``spot`` is the last comparable measurement


@dataclass(frozen=True)
class Disease:
    """One visit's spots, in the order of their numbers, with their history since the baseline."""

    followed: tuple[_Followed, ...]

    @classmethod
    def at_baseline(cls, spots: Sequence[Spot]) -> Self:
        measurable = (index for index, spot in enumerate(spots) if spot.measurable)
        targets = sorted(measurable, key=lambda index: -spots[index].product_mm2)[:MOST_TARGETS]
        # Whatever measurable comes of a speck or of a thin rim is a new lesion.
        are_new = [spot.long_mm < SPECK_MM or spot.thin_rim for spot in spots]
        return cls(tuple(_Followed(spot, spot, index in targets, are_new[index]) for index, spot in enumerate(spots)))

    def then(self, spots: Sequence[Spot], origins: Origins | None) -> "Disease":
        """Return the next visit's disease. Without ``origins``, spots are paired by their sizes, and none is new."""
        if origins is None:
            paired = zip(spots, self._origins_by_size(spots), strict=True)
            return Disease(tuple(replace(self._follow(spot, origin), is_new=False) for spot, origin in paired))
        # A spot that only reaches into a neighbour's old place has not merged with it, if that is still there.
        continued = {origin[0] for origin in origins if origin}
        own = (origin and [origin[0], *(each for each in origin[1:] if each not in continued)] for origin in origins)
        return Disease(tuple(self._follow(spot, origin) for spot, origin in zip(spots, own, strict=True)))

    @property
    def targets(self) -> list[int]:
        return [number for number, each in enumerate(self.followed, start=1) if each.is_target]

    @property
    def sum_of_products_mm2(self) -> float:
        return round(sum((each.spot.product_mm2 for each in self.followed if each.is_target), 0.0), 2)

    @property
    def is_measurable(self) -> bool:
        return any(each.spot.measurable for each in self.followed)

    @property
    def has_grown(self) -> bool:
        """Some spot is measurable, and clearly larger than it has been."""
        return any(each.spot.has_outgrown(each.smallest) for each in self.followed)

    @property
    def has_unclear_ring(self) -> bool:
        """Some ring was measured differently than before, so the sum of products cannot be compared."""
        return any(each.is_unclear_ring for each in self.followed)

    @property
    def new_lesions(self) -> int:
        return sum(each.is_new and each.spot.measurable for each in self.followed)

    def _follow(self, spot: Spot, origin: list[int] | None) -> _Followed:
        parents = [self.followed[number - 1] for number in origin or ()]
        if not parents:
            is_new = origin is not None
            return _Followed(spot, spot, is_new and spot.measurable, is_new)
        spot = _read_as_before(spot, parents[0].spot)
        if _is_read_otherwise(spot, parents[0].spot):
            return replace(parents[0], is_unclear_ring=True)
        smallest = max((parent.smallest for parent in parents), key=lambda each: each.product_mm2)
        is_new = all(parent.is_new for parent in parents)
        joins = spot.has_outgrown(smallest) or (is_new and spot.measurable)
        is_target = joins or any(parent.is_target for parent in parents)
        return _Followed(spot, min(smallest, spot, key=lambda each: each.product_mm2), is_target, is_new)

    def _origins_by_size(self, spots: Sequence[Spot]) -> Origins:
        earlier = _largest_first([each.spot for each in self.followed])
        paired = dict(zip(_largest_first(spots), earlier, strict=False))
        return [[paired[index] + 1] if index in paired else [] for index in range(len(spots))]


def _largest_first(spots: Sequence[Spot]) -> list[int]:
    return sorted(range(len(spots)), key=lambda index: -spots[index].volume_ml)


def _read_as_before(spot: Spot, before: Spot) -> Spot:
    """Keep the earlier reading, cyst or necrosis, of a ring whose wall thickness has only just crossed the limit."""
    are_rings = min(spot.enclosed_ml, before.enclosed_ml) >= HOLLOW_ML
    if spot.thin_rim != before.thin_rim and are_rings and _is_same_wall(spot, before):
        return replace(spot, thin_rim=before.thin_rim, measurable=before.measurable, rim_ml=before.rim_ml)
    return spot


def _is_read_otherwise(spot: Spot, before: Spot) -> bool:
    """True if a ring is measured across its necrosis at one visit, and only in its nodules at the other."""
    ring, rim = sorted((spot, before), key=lambda each: each.rim_ml)
    is_across = ring.measurable and not ring.rim_ml and ring.enclosed_ml >= HOLLOW_ML
    is_along = rim.rim_ml > 0 and rim.enclosed_ml < HOLLOW_ML
    return is_across and is_along and not before.thin_rim and _is_same_wall(spot, before)


def _is_same_wall(spot: Spot, before: Spot) -> bool:
    """False if the wall's volume has clearly shrunk, or if a rim has clearly grown into a ring."""
    now, then = (each.rim_ml or each.volume_ml for each in (spot, before))
    return now * VOLUME_GROWTH > then and (now < VOLUME_GROWTH * then or spot.thin_rim or spot.rim_ml > 0)
