"""What reading a data file gives."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from svmtune.arrays import Features, Floats, Labels, Mask
from svmtune.files.layout import Layout, TableLayout
from svmtune.tables.remarks import Note
from svmtune.tables.table import Cells


@dataclass(frozen=True, eq=False)
class Dataset:
    """The content of a data file. It unpacks as `X, y`."""

    X: Features
    y: Labels | None
    """None if no row has a label. If only some have, an array of objects with None in the gaps."""
    layout: Layout
    groups: Labels | None = None
    weights: Floats | None = None
    n_skipped: int = 0
    """How many of the file's rows were left out for having no label."""
    notes: tuple[Note, ...] = ()
    """How a table was read, and what was done with each of its columns."""
    _carried: dict[str, Cells] = field(default_factory=dict, repr=False)
    """The columns that `predict --keep` names, as they were written."""

    def __iter__(self) -> Iterator[Any]:
        return iter((self.X, self.y))

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        """A name for each column of `X`. A LIBSVM file has none."""
        return self.layout.feature_names if isinstance(self.layout, TableLayout) else None

    @property
    def has_label(self) -> Mask:
        """Which rows have a label."""
        if self.y is None or self.y.dtype != object:
            return np.full(self.X.shape[0], self.y is not None)
        return np.array([label is not None for label in self.y])

    def labelled(self) -> Self:
        """Only the rows that have a label, for scoring."""
        if self.y is None:
            raise ValueError("none of the rows has a label")
        kept = self.has_label
        if kept.all():
            return self
        return replace(
            self,
            X=self.X[kept],
            y=np.array(self.y[kept].tolist()),
            groups=None if self.groups is None else self.groups[kept],
            weights=None if self.weights is None else self.weights[kept],
            n_skipped=self.n_skipped + int(np.count_nonzero(~kept)),
        )
