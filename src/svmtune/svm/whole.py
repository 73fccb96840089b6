"""All the training rows, visited a part at a time, so that they are never copied or gathered."""

import functools
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np

from svmtune.arrays import Floats, Indices
from svmtune.svm.data import Data
from svmtune.workers import Workers

Step = Callable[[Data], Data]

ROWS_PER_PART = 2048
_PARTS_PER_TASK, _MOST_TASKS = 2, 64
_FEWEST_OF_A_CLASS = 50
_SAMPLED_CELLS = 2**24
FEWEST_SAMPLED, MOST_SAMPLED = 20_000, 64_000


@dataclass(frozen=True, kw_only=True)
class Whole(ABC):
    n_rows: int
    """Of the user's arrays."""
    totals: Floats
    """The weight of each of the task's groups."""
    steps: tuple[Step, ...] = ()
    share: float = 1.0
    """Only the rows whose `lots` are below this are visited."""
    groups: tuple[int, ...] | None = None
    """If given, only these groups' rows are visited."""

    is_in_memory: ClassVar[bool] = False

    def then(self, step: Step) -> Self:
        """Each part goes through this step too."""
        return replace(self, steps=(*self.steps, step))

    @abstractmethod
    def total(self, function: Callable[[Data], Any], workers: Workers) -> Any:
        """The sum over all parts, in an order that the threads do not change. None if no row."""

    def positions(self, rows: Indices) -> Indices:
        """From the `rows` of its sample to places in the user's arrays."""
        return rows

    def gathered(self) -> Data:
        """All rows, if it `is_in_memory`."""
        raise NotImplementedError

    def visited(self, data: Data) -> Indices:
        is_visited = np.ones(len(data), bool) if self.share >= 1 else lots(data.rows) < self.share
        if self.groups is not None:
            is_visited &= np.isin(data.task.groups, self.groups)
        return np.flatnonzero(is_visited)


@dataclass(frozen=True, kw_only=True)
class InMemory(Whole):
    data: Data = field(repr=False)

    is_in_memory = True

    @classmethod
    def of(cls, data: Data) -> "InMemory":
        totals = np.bincount(data.task.groups, data.task.weights, data.task.n_groups)
        bare = replace(data, splits=(), whole=None)
        return cls(data=bare, n_rows=data.n_given, totals=np.asarray(totals, np.float64))

    def total(self, function: Callable[[Data], Any], workers: Workers) -> Any:
        rows = self.visited(self.data)
        n_tasks = min(len(rows) // (_PARTS_PER_TASK * ROWS_PER_PART) + 2, _MOST_TASKS)

        def total_of(some: Indices) -> Any:
            return total_in_parts(self.data, some, self.steps, function, workers.check)

        return added(workers.map(total_of, np.array_split(rows, n_tasks)))

    def gathered(self) -> Data:
        return self.data.in_float64()


def total_in_parts(
    data: Data,
    rows: Indices,
    steps: Sequence[Step],
    function: Callable[[Data], Any],
    check: Callable[[], None] = lambda: None,
) -> Any:
    total = None
    for first in range(0, len(rows), ROWS_PER_PART):
        check()
        part = data.part(rows[first : first + ROWS_PER_PART])
        for step in steps:
            part = step(part)
        total = added([total, function(part)])
    return total


def added(sums: Sequence[Any]) -> Any:
    present = [each for each in sums if each is not None]
    return functools.reduce(operator.add, present) if present else None


def lots(rows: Indices, draw: int = 0) -> Floats:
    """For each row, a uniform number that depends on its place alone (SplitMix64)."""
    mixed = (rows.astype(np.uint64) * np.uint64(4) + np.uint64(draw + 1)) * np.uint64(
        0x9E3779B97F4A7C15
    )
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        mixed ^= mixed >> np.uint64(shift)
        mixed *= np.uint64(factor)
    return np.asarray(mixed >> np.uint64(11), np.float64) / 2.0**53


def sample_size(cells_per_row: float) -> int:
    """The rows that a search, the transforms and the landmarks are drawn from."""
    return int(np.clip(_SAMPLED_CELLS / max(cells_per_row, 1), FEWEST_SAMPLED, MOST_SAMPLED))


def drawn(
    rows: Indices, groups: Indices, share: float, fewest: int = _FEWEST_OF_A_CLASS
) -> Indices:
    """The places of a `share` of these rows, with a few of even the rarest group.

    Drawing from each partition, and then again from what they gave, is the same as drawing once.
    """
    own = lots(rows)
    is_drawn = own < share
    counts = np.bincount(groups[is_drawn], minlength=groups.max(initial=0) + 1)
    rare = np.flatnonzero((counts < fewest)[groups])
    rare = rare[np.lexsort((own[rare], groups[rare]))]
    ranks = np.arange(len(rare)) - groups[rare].searchsorted(groups[rare])
    is_drawn[rare[ranks < fewest]] = True
    return np.flatnonzero(is_drawn)


def sampled(data: Data) -> Data:
    """Large data as a sample that knows its `whole`. Other data comes back as it is."""
    size = sample_size(data.X.size / len(data))
    if data.whole or data.is_precomputed or len(data) <= size:
        return data.in_float64()
    rows = drawn(data.rows, data.task.groups, size / data.n_given)
    return replace(data.take(rows), whole=InMemory.of(data))
