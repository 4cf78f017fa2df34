"""Finding a visit's extra sequences by their series' descriptions."""

import re
from collections.abc import Iterator, Sequence

from glioma_common.cases.dicom.kinds import is_by_product
from glioma_common.cases.extras import Extras, as_words
from glioma_common.core.case import SeriesUse
from glioma_common.core.sequences import display_name
from glioma_common.core.series import Series


def described_uses(visit: Sequence[Series], extras: Extras) -> Iterator[SeriesUse]:
    """Yield a use for each series whose description has an extra sequence's words. Repeats share their role."""
    for name, text in sorted(extras.descriptions.items(), key=lambda item: len(item[1])):  # so the longest wins
        pattern = as_words(_spelt_out(text))
        fitting = [series for series in visit if pattern.search(_spelt_out(series.description))]
        fitting = [series for series in fitting if not is_by_product(series, f"{name} {text}")]
        fitting = [series for series in fitting if pattern.fullmatch(_spelt_out(series.description))] or fitting
        if len({(series.description, series.part) for series in fitting}) > 1:
            numbers = ", ".join(dict.fromkeys(str(series.number) for series in fitting))
            reason = (
                f"Several different images (series {numbers}) could be the {display_name(name)}. "
                "Choose one with --series_descriptions or --series_roles."
            )
            yield from (SeriesUse(series, None, reason, is_faulty=True) for series in fitting)
        else:
            yield from (SeriesUse(series, name, f"{display_name(name)} by its description.") for series in fitting)


def _spelt_out(description: str) -> str:
    """Write T2* as T2 star, and drop the letter by which Philips marks a reconstruction, as in dADC."""
    return re.sub(r"(?<![^\W_])[ds](?=[A-Z]{3})", "", description.replace("*", " star ")).strip()
