"""The training rows: a sample in memory with its splits, and all the rows behind it."""

import functools
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np

from svmtune.data.kinds import Subjects
from svmtune.data.layout import TableLayout
from svmtune.data.terms import Terms
from svmtune.model.transforms import Examples
from svmtune.model.transforms.scaling import UsedColumns
from svmtune.runtime.arrays import Features, Floats, Indices, even_slices, is_sparse
from svmtune.runtime.threads import Workers
from svmtune.training.task import Task

_FEWEST_OF_A_CLASS = 10


@dataclass(frozen=True)
class Split:
    train: Indices
    test: Indices


@dataclass(frozen=True)
class Data:
    """Rows, their targets and their splits. A row of weight zero is left out altogether."""

    X: Features
    """Of shape (rows, features), or (rows, rows) if it `is_precomputed`.

    A dense one is the user's own array, of any type, until `in_float64` or `take`.
    """
    task: Task
    rows: Indices
    """Where each row stands in the user's arrays."""
    n_given: int
    """The length of the user's arrays."""
    is_precomputed: bool = False
    splits: Sequence[Split] = ()
    layout: TableLayout | None = None
    """What made `X` of the user's table, if it was one. It uses no labels, so folds share it."""
    columns: Mapping[str, str] | None = None
    """What the layout does with each column, in words."""
    terms: Mapping[str, Terms] = field(default_factory=dict)
    """Of the layout's text and many-level columns, with a row for each of the user's."""
    subjects: Subjects | None = None
    """A column that gives the label away, with a group for each of the user's rows."""
    trend: Floats | None = None
    """The slope along each feature that has been taken out of the targets."""
    groups: Indices | None = None
    """For each of the user's rows, a number that it shares with those it is not independent of."""
    narrowing: UsedColumns | None = None
    """What made `X` of a much wider matrix, if anything did."""
    names: Sequence[str] | None = None
    """The features' names, before any narrowing."""
    all_rows: "AllRows | None" = None
    """All rows, if these are only a sample of them."""

    def name_of(self, feature: int) -> str:
        """A column of `X`, as its user knows it."""
        place = self.narrowing.columns[feature] if self.narrowing else feature
        return (
            f"column {place} (counting from 0)" if self.names is None else repr(self.names[place])
        )

    @property
    def n_features(self) -> int:
        """The number of features before any narrowing."""
        return self.narrowing.width if self.narrowing else int(self.X.shape[1])

    def __len__(self) -> int:
        return len(self.rows)

    def __getstate__(self) -> dict[str, Any]:
        """A pickle leaves `all_rows` out, since a search's workers need only the sample."""
        return vars(self) | {"all_rows": None}

    def take(self, rows: Indices) -> "Data":
        """These rows in this order, with each split cut down to them."""
        position = np.full(len(self), -1)
        position[rows] = np.arange(len(rows))

        def among(side: Indices) -> Indices:
            return np.asarray(position[side][position[side] >= 0])

        splits = [Split(np.sort(among(split.train)), among(split.test)) for split in self.splits]
        part = self.part(rows)
        return replace(
            part,
            X=part.X.take(rows, axis=1) if self.is_precomputed else part.X,
            splits=[split for split in splits if len(split.train) and len(split.test)],
        )

    def part(self, rows: Indices) -> "Data":
        """These rows with all their columns, and without splits."""
        X, task = self.X[rows], self.task.take(rows)
        return replace(
            self, X=X, task=task, rows=self.rows[rows], splits=(), all_rows=None
        ).in_float64()

    def in_float64(self) -> "Data":
        return self if is_sparse(self.X) else replace(self, X=np.ascontiguousarray(self.X, float))

    @property
    def n_all(self) -> int:
        """The number of rows that the user gave."""
        return self.all_rows.n_rows if self.all_rows else self.n_given

    @property
    def n_to_fit(self) -> int:
        """The number of rows that a final fit has. In memory, those of weight zero do not count."""
        return self.all_rows.n_rows if self.all_rows else len(self)

    @property
    def is_in_memory(self) -> bool:
        """Whether all rows are in memory, and not only a sample."""
        return self.all_rows is None or self.all_rows.is_in_memory

    def mapped(self, step: "Callable[[Data], Data]") -> "Data":
        """The data after a step that treats each row alike. `all_rows` takes the step too."""
        return replace(step(self), all_rows=self.all_rows and self.all_rows.then(step))

    def of_classes(self, count: int, seed: int) -> "Data":
        """The rows of `count` classes, drawn at random."""
        task = self.task
        chosen = np.sort(np.random.default_rng(seed).permutation(task.n_groups)[:count])
        some = self.take(np.flatnonzero(np.isin(task.y, chosen)))
        codes = chosen.searchsorted(some.task.y)
        return replace(some, task=replace(some.task, y=codes, classes=task.classes[chosen]))

    def tested(self) -> Task:
        """The targets of each split's test rows in turn."""
        return self.task.take(np.concatenate([split.test for split in self.splits]))

    def given_splits(self) -> list[Split]:
        """The splits, as positions in the user's arrays."""
        return [Split(self.rows[split.train], self.rows[split.test]) for split in self.splits]

    def fold_of_row(self) -> Indices:
        """The last split that tests each row, counting from 1."""
        fold = np.zeros(len(self), dtype=np.intp)
        for number, split in enumerate(self.splits, 1):
            fold[split.test] = number
        return fold

    def subsample(self, size: int, seed: int, fewest: int = _FEWEST_OF_A_CLASS) -> "Data":
        """About `size` rows, with the same share of each class in each fold but none wiped out."""
        if size >= len(self):
            return self
        strata = self.task.groups * (len(self.splits) + 1) + self.fold_of_row()
        order = np.lexsort((np.random.default_rng(seed).random(len(self)), strata))
        _, first, counts = np.unique(strata[order], return_index=True, return_counts=True)
        rank = np.arange(len(self)) - first.repeat(counts)
        quota = np.maximum(np.round(counts * size / len(self)), fewest)
        return self.take(np.sort(order[rank < quota.repeat(counts)]))


@dataclass(frozen=True, kw_only=True)
class TrainingRows(Examples):
    """The rows that transforms are fitted on, as they were before any transform."""

    X: Features
    task: Task
    workers: Workers
    memo: dict[str, Floats] = field(default_factory=dict)
    """Keeps costly findings that do not depend on a transform's setting, for later fits."""

    @classmethod
    def of(cls, X: Features, task: Task, workers: Workers) -> Self:
        n_classes = 0 if task.classes is None else task.n_groups
        return cls(task.uneven_weights, task.y, n_classes, X=X, task=task, workers=workers)


Step = Callable[[Data], Data]

ROWS_PER_PART = 2048
_PARTS_PER_TASK, _MOST_TASKS, _TASKS_PER_THREAD = 2, 64, 4
_FEWEST_SAMPLED_OF_A_CLASS = 50
_SAMPLED_CELLS = 2**24
FEWEST_SAMPLED, MOST_SAMPLED = 20_000, 64_000


@dataclass(frozen=True, kw_only=True)
class AllRows(ABC):
    """All rows behind a sample, in memory or on a cluster. They are visited a part at a time."""

    n_rows: int
    """The length of the user's arrays."""
    totals: Floats
    """The weight of each of the task's groups."""
    steps: tuple[Step, ...] = ()
    share: float = 1.0
    """Only the rows whose `row_hash` is below this are visited."""
    groups: tuple[int, ...] | None = None
    """If given, only these groups' rows are visited."""

    is_in_memory: ClassVar[bool] = False

    def then(self, step: Step) -> Self:
        """The same rows, with one more step for each part to go through."""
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
        is_visited = (
            np.ones(len(data), bool) if self.share >= 1 else row_hash(data.rows) < self.share
        )
        if self.groups is not None:
            is_visited &= np.isin(data.task.groups, self.groups)
        return np.flatnonzero(is_visited)


@dataclass(frozen=True, kw_only=True)
class InMemory(AllRows):
    data: Data = field(repr=False)

    is_in_memory = True

    @classmethod
    def of(cls, data: Data) -> "InMemory":
        totals = np.bincount(data.task.groups, data.task.weights, data.task.n_groups)
        bare = replace(data, splits=(), all_rows=None)
        return cls(data=bare, n_rows=data.n_given, totals=np.asarray(totals, np.float64))

    def total(self, function: Callable[[Data], Any], workers: Workers) -> Any:
        rows = self.visited(self.data)
        n_tasks = min(len(rows) // (_PARTS_PER_TASK * ROWS_PER_PART) + 2, _MOST_TASKS)

        def total_of(some: Indices) -> Any:
            return total_in_parts(self.data, some, self.steps, function, workers.check)

        # A few at a time, since each sum may be a large matrix.
        tasks, total = np.array_split(rows, n_tasks), None
        for some in even_slices(n_tasks, _TASKS_PER_THREAD * workers.count):
            total = added([total, *workers.map(total_of, tasks[some])])
        return total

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


def row_hash(rows: Indices, draw: int = 0) -> Floats:
    """For each row, a uniform number that depends on its place alone (SplitMix64)."""
    mixed = (rows.astype(np.uint64) * np.uint64(4) + np.uint64(draw + 1)) * np.uint64(
        0x9E3779B97F4A7C15
    )
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        mixed ^= mixed >> np.uint64(shift)
        mixed *= np.uint64(factor)
    return np.asarray(mixed >> np.uint64(11), np.float64) / 2.0**53


def sample_size(cells_per_row: float) -> int:
    """The size of the sample that a search, the transforms and the landmarks use."""
    return int(np.clip(_SAMPLED_CELLS / max(cells_per_row, 1), FEWEST_SAMPLED, MOST_SAMPLED))


def drawn(
    rows: Indices, groups: Indices, share: float, fewest: int = _FEWEST_SAMPLED_OF_A_CLASS
) -> Indices:
    """The places of a `share` of these rows, with a few of even the rarest group.

    Drawing from each partition, and then again from what they gave, is the same as drawing once.
    """
    own = row_hash(rows)
    is_drawn = own < share
    counts = np.bincount(groups[is_drawn], minlength=groups.max(initial=0) + 1)
    rare = np.flatnonzero((counts < fewest)[groups])
    rare = rare[np.lexsort((own[rare], groups[rare]))]
    ranks = np.arange(len(rare)) - groups[rare].searchsorted(groups[rare])
    is_drawn[rare[ranks < fewest]] = True
    return np.flatnonzero(is_drawn)


def sampled(data: Data) -> Data:
    """Large data as a sample that knows its `all_rows`. Other data comes back as it is."""
    size = sample_size(data.X.size / len(data))
    if data.all_rows or data.is_precomputed or len(data) <= size:
        return data.in_float64()
    rows = drawn(data.rows, data.task.groups, size / data.n_given)
    return replace(data.take(rows), all_rows=InMemory.of(data))
