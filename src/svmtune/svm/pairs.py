"""The order of the pairs of classes: (0, 1), (0, 2) ... (1, 2) ..."""

import functools
from typing import Any

import numpy as np

from svmtune.arrays import Indices


@functools.lru_cache(maxsize=4)
def pairs_of(n_classes: int) -> tuple[Indices, Indices]:
    """Each pair's first class, and its second."""
    first, second = np.triu_indices(n_classes, 1)
    first.flags.writeable = second.flags.writeable = False
    return first, second


def pair_number(one: Any, other: Any, n_classes: int) -> Indices:
    """The place of the pair of these two classes, whichever of them comes first."""
    first, second = np.minimum(one, other), np.maximum(one, other)
    return np.asarray(first * (2 * n_classes - first - 3) // 2 + second - 1)
