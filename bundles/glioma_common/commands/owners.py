"""Finding the MONAI object that a part of a config belongs to.

MONAI passes a config's parts neither their parser nor their federated client, and has no hook that gives them.
Python's list of live objects has both, and each holds something that the part knows, so the match is exact.
"""

import gc
from collections.abc import Callable
from typing import TypeVar

Owner = TypeVar("Owner")


def _with_subclasses(kind: type) -> list[type]:
    subclasses: list[type] = kind.__subclasses__()
    return [kind, *(each for subclass in subclasses for each in _with_subclasses(subclass))]


def find_owner(kind: type[Owner], owns: Callable[[dict], bool]) -> Owner | None:
    """Return the live object of this kind whose attributes satisfy ``owns``."""
    gc.unfreeze()  # frozen objects are not listed
    kinds = _with_subclasses(kind)
    # Every instance refers to its class.
    return next((found for found in gc.get_referrers(*kinds) if type(found) in kinds and owns(vars(found))), None)
