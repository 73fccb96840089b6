"""The rows that a model is trained on, with the splits of their cross-validation."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from svmtune.arrays import Features, Indices, is_sparse
from svmtune.features.used_columns import UsedColumns
from svmtune.svm.task import Task
from svmtune.tables.layout import TableLayout

if TYPE_CHECKING:
    from svmtune.svm.whole import Whole

_FEWEST_OF_A_CLASS = 10


@dataclass(frozen=True)
class Split:
    train: Indices
    test: Indices


@dataclass(frozen=True)
class Data:
    """A row of weight zero is left out, as if it had never been given."""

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
    narrowing: UsedColumns | None = None
    """What made `X` of a much wider matrix, if anything did."""
    names: Sequence[str] | None = None
    """Of the features before any narrowing."""
    whole: "Whole | None" = None
    """All rows, if these are only a sample of them."""

    def name_of(self, feature: int) -> str:
        """A column of `X`, as its user knows it."""
        place = self.narrowing.columns[feature] if self.narrowing else feature
        return (
            f"column {place} (counting from 0)" if self.names is None else repr(self.names[place])
        )

    @property
    def n_features(self) -> int:
        """Before any narrowing."""
        return self.narrowing.width if self.narrowing else int(self.X.shape[1])

    def __len__(self) -> int:
        return len(self.rows)

    def __getstate__(self) -> dict[str, Any]:
        """A search's workers need only the sample."""
        return vars(self) | {"whole": None}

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
            self, X=X, task=task, rows=self.rows[rows], splits=(), whole=None
        ).in_float64()

    def in_float64(self) -> "Data":
        return self if is_sparse(self.X) else replace(self, X=np.ascontiguousarray(self.X, float))

    @property
    def n_all(self) -> int:
        """The number of rows that the user gave."""
        return self.whole.n_rows if self.whole else self.n_given

    @property
    def is_in_memory(self) -> bool:
        """Whether all rows are, and not only a sample."""
        return self.whole is None or self.whole.is_in_memory

    def mapped(self, step: "Callable[[Data], Data]") -> "Data":
        """After a step that treats each row alike, which the `whole` then takes too."""
        return replace(step(self), whole=self.whole and self.whole.then(step))

    def of_classes(self, count: int, seed: int) -> "Data":
        """The rows of so many classes, drawn at random."""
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
