"""Clips wild values, such as one 99999, which would flatten the rest of their column."""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np

from svmtune.model.transforms import (
    Columns,
    Examples,
    Plane,
    Shape,
    Transform,
    dense_columns,
    filled_cells,
    with_columns,
)
from svmtune.runtime.arrays import Features, Floats

# A wild value is this many times as far from the median as the farthest ordinary one.
_GAP, _HUGE_GAP = 5.0, 500.0
# A fence lies twice as far out as any ordinary value, so a code for "missing" stays distinct.
_FENCE = 2.0
_FEWEST_VALUES = 10
_MOST_WILD_ROWS = 0.1
# A group of more different values than this is a part of the data, however far off it is.
_MOST_WILD_VALUES = 6
_MOST_WILD_SHARE = 0.01

_LEAST_FILL = 0.02
_CELLS_PER_BLOCK = 2**20


@dataclass(frozen=True)
class Fences(Transform):
    """Clips each of `columns` to its `low` and `high`. Only a column with wild values has them."""

    columns: Columns
    low: Annotated[Floats, Shape("columns")]
    high: Annotated[Floats, Shape("columns")]

    kind = "fences"
    is_affine = True  # Between the fences, where all ordinary rows are.

    @classmethod
    def fit(cls, X: Features, setting: None = None, examples: Examples | None = None) -> Self:
        n_rows, found = X.shape[0], []
        candidates = np.flatnonzero(filled_cells(X) >= max(_LEAST_FILL * n_rows, _FEWEST_VALUES))
        for block in np.array_split(candidates, len(candidates) * n_rows // _CELLS_PER_BLOCK + 1):
            found += [(block[k], *ends) for k, *ends in _fences(dense_columns(X, block).T)]
        columns, low, high = np.array(found).reshape(-1, 3).T.copy()
        return cls(columns.astype(np.int64), low, high)

    @property
    def is_idle(self) -> bool:
        return not len(self.columns)

    def apply(self, X: Features) -> Features:
        return with_columns(
            X, self.columns, dense_columns(X, self.columns).clip(self.low, self.high)
        )

    def plane_before(self, plane: Plane) -> Plane:
        return plane


def reach_of(scaled: Features) -> float:
    """The size beyond which a scaled value is wild, for rows that `scaled` is a sample of."""
    return _GAP * float(max(scaled.max(), -scaled.min(), 1.0))


def _fences(columns: Floats) -> list[tuple[int, float, float]]:
    """From an array of shape (columns, rows): each wild column's number and its two fences."""
    ordered = np.sort(np.ascontiguousarray(columns), axis=1)
    n_rows = ordered.shape[1]
    medians = ordered[:, n_rows // 2]
    with np.errstate(over="ignore"):
        distances = np.sort(np.abs(ordered - medians[:, None]), axis=1)
    far = distances[:, n_rows - int(_MOST_WILD_ROWS * n_rows) - 1 :]
    is_gap = (far[:, 1:] / _GAP > far[:, :-1]) & (far[:, :-1] > 0)
    # Wild values of many sizes may leave no one wide gap between them.
    step = min(_MOST_WILD_VALUES, far.shape[1] - 1)
    if step:
        is_gap[:, -step] |= (far[:, -1] / _HUGE_GAP > far[:, -step - 1]) & (far[:, -step - 1] > 0)
    found = []
    for k in np.flatnonzero(is_gap.any(axis=1)):
        # Rows at the median do not count, or a mostly empty column's values would all be wild.
        most_rows = _MOST_WILD_ROWS * np.count_nonzero(distances[k])
        for last in np.flatnonzero(is_gap[k]):
            wild = far[k, last + 1 :]
            few_values = len(np.unique(wild)) <= max(_MOST_WILD_VALUES, _MOST_WILD_SHARE * n_rows)
            if few_values and len(wild) <= most_rows:
                reach = _FENCE * far[k, last]
                found.append((int(k), medians[k] - reach, medians[k] + reach))
                break
    return found
