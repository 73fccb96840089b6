"""The rows that a file holds, as `read_data` returns them."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, Self

import numpy as np

from svmtune.data.cells import Note
from svmtune.data.layout import Layout, LibsvmLayout, TableLayout
from svmtune.data.table import Cells
from svmtune.runtime.arrays import Features, Floats, Labels, Mask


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


class FittedModel(Protocol):
    @property
    def n_features_in_(self) -> int: ...


@dataclass(frozen=True)
class Training:
    layout: Layout | None  # None for a model that was fitted on arrays or a frame.
    n_features: int
    names: tuple[str, ...]  # The columns of the frame, if it was one.
    labels: Labels | None

    @classmethod
    def of(cls, like: object) -> Self:
        layout = like.layout if isinstance(like, Dataset) else getattr(like, "layout_", like)
        classes = getattr(like, "classes_", None)
        labels = None if classes is None else np.array(np.asarray(classes).tolist())
        if isinstance(layout, LibsvmLayout) and layout.spellings:
            labels = layout.labels
        if isinstance(layout, Layout):
            # A model of LIBSVM's has a layout that is far wider than the features it uses.
            return cls(layout, getattr(like, "n_features_in_", layout.n_features), (), labels)
        if hasattr(like, "n_features_in_"):
            names = tuple(map(str, getattr(like, "feature_names_in_", ())))
            return cls(None, int(like.n_features_in_), names, labels)
        if hasattr(like, "fit"):
            raise ValueError(f"like is a {type(like).__name__} that is not fitted yet")
        raise TypeError(
            f"like must be a Dataset, a layout or a fitted model, not {type(like).__name__}"
        )
