"""The samples that a search goes through, from a small one to ever larger ones."""

from dataclasses import dataclass, replace
from typing import Any

from svmtune.svm.data import Data
from svmtune.svm.whole import MOST_SAMPLED

FIRST_SUBSAMPLE = 3000
_GROWTH = 4
# The same parameters suit a few dozen of the classes as suit all of them.
_MANY_CLASSES, _FIRST_CLASSES = 128, 48


@dataclass(frozen=True)
class Stages:
    exact: list[Data]
    low_rank: Data
    """It takes the place of the later exact stages. One split of so many rows is enough."""

    @classmethod
    def of(cls, data: Data, subsample: Any, seed: int) -> "Stages":
        exact = [data.subsample(size, seed) for size in stage_sizes(len(data), subsample)]
        if subsample == "auto" and data.task.n_groups > _MANY_CLASSES:
            exact.insert(0, data.of_classes(_FIRST_CLASSES, seed).subsample(FIRST_SUBSAMPLE, seed))
        widest = data.subsample(MOST_SAMPLED, seed) if len(data) > 2 * MOST_SAMPLED else data
        if len(widest) <= len(exact[-1]):
            return cls(exact, exact[-1])
        return cls(exact, replace(widest, splits=widest.splits[-1:]))

    def with_rows(self, n_rows: int) -> Data:
        return next(stage for stage in (*self.exact, self.low_rank) if len(stage) == n_rows)


def stage_sizes(n_rows: int, subsample: Any) -> list[int]:
    """The numbers of rows to search on, in turn. The final fit has all rows whatever they are."""
    first = FIRST_SUBSAMPLE if subsample == "auto" else subsample
    if first is None or n_rows <= (2 * first if subsample == "auto" else first):
        return [n_rows]
    sizes = [first, min(first * _GROWTH, n_rows)]
    # A cross-validation costs several final fits, so later stages keep well below the whole.
    while sizes[-1] * _GROWTH**2 <= n_rows:
        sizes.append(sizes[-1] * _GROWTH)
    return sizes
