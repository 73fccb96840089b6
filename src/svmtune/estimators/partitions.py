"""A Dask collection's partitions, lined up with their targets, and the sample drawn from them.

Workers import this module, so it must not need scikit-learn, which would cost each of them 100 MB.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from svmtune.data.limits import MAX_CLASSES
from svmtune.estimators.on_cluster import OnCluster, Piece, Reader, computed, length_of, weights_of
from svmtune.runtime.arrays import Indices, deferred, is_frame, is_sparse, stacked
from svmtune.training.data import Data, drawn, sample_size

_dask = deferred("dask")

_NAMES = ("X", "y", "sample_weight", "groups")


@dataclass(frozen=True)
class Partitioned:
    pieces: Sequence[Any]
    """Each is a delayed `Piece`."""
    width: int

    @staticmethod
    def is_one(X: Any) -> bool:
        return isinstance(X, Partitioned) or hasattr(X, "to_delayed")

    @classmethod
    def of(cls, X: Any, y: Any, *others: Any) -> "Partitioned":
        if isinstance(X, Partitioned):
            return X
        if X.ndim != 2 or y is None:
            raise ValueError("A Dask X needs two dimensions, and a y with a target for each row.")
        X = X.rechunk({1: -1}) if hasattr(X, "rechunk") else X
        columns = [
            _parts(name, each, X) for name, each in zip(_NAMES, (X, y, *others), strict=True)
        ]
        return cls(
            [_dask.delayed(_checked)(*piece) for piece in zip(*columns, strict=True)], X.shape[1]
        )

    def survey(self, client: Any, *, has_classes: bool) -> "Survey":
        """Two passes: one counts the rows, and one draws the sample."""
        lengths = computed([_dask.delayed(length_of)(piece) for piece in self.pieces], client)
        filled = [piece for piece, length in zip(self.pieces, lengths, strict=True) if length]
        if not filled:
            raise ValueError("X has no rows.")
        *firsts, n_rows = accumulate(filter(None, lengths), initial=0)
        share = sample_size(self.width) / n_rows
        draws = [
            _dask.delayed(_draw)(piece, first, share, has_classes)
            for piece, first in zip(filled, firsts, strict=True)
        ]
        pieces, places, totals = zip(*computed(draws, client), strict=True)
        merged: Any = tuple(map(_joined, zip(*pieces, strict=True)))
        rows = np.concatenate(places)
        kept = _drawn_from(merged, rows, share, has_classes)
        by_label = sum(totals, Counter[Any]())
        return Survey(_taken(merged, kept), rows[kept], n_rows, by_label, filled, firsts, client)


@dataclass(frozen=True)
class Survey:
    sample: Piece
    rows: Indices
    """Where the sample's rows stand among all."""
    n_rows: int
    totals: Counter[Any]
    pieces: Sequence[Any]
    firsts: Sequence[int]
    client: Any

    def with_whole(self, sample: Data) -> Data:
        if len(self.rows) == self.n_rows:
            return sample
        labels = [None] if sample.task.classes is None else sample.task.classes.tolist()
        totals = np.array([self.totals[label] for label in labels], np.float64)
        medians = None if is_sparse(sample.X) else np.median(sample.X[:2000], axis=0)
        reader = Reader(sample.part(np.arange(0)), medians)
        whole = OnCluster(n_rows=self.n_rows, totals=totals, survey=self, reader=reader)
        return replace(sample, all_rows=whole)


def _parts(name: str, column: Any, X: Any) -> list[Any]:
    """Cut where X is."""
    n_parts, is_lazy = X.npartitions, hasattr(column, "to_delayed")
    if column is None or np.isscalar(column):
        return [column] * n_parts
    if (
        is_lazy
        and hasattr(column, "chunks")
        and hasattr(X, "chunks")
        and X.shape[0] == column.shape[0]
    ):
        column = column.rechunk((X.chunks[0], *[-1] * (column.ndim - 1)))
    if is_lazy and column.npartitions == n_parts:
        parts = column.to_delayed(optimize_graph=False)  # That would merge a narrow one's parts.
        return list(np.ravel(parts) if isinstance(parts, np.ndarray) else parts)
    if not is_lazy and hasattr(X, "chunks") and len(column) == X.shape[0]:
        ends = accumulate(X.chunks[0], initial=0)
        return [np.asarray(column)[start:stop] for start, stop in pairwise(ends)]
    raise ValueError(
        f"{name} must have the rows of X, in a Dask collection of the same partitions."
    )


def _checked(*piece: Any) -> Any:
    for name, column in zip(_NAMES, piece, strict=True):
        if np.ndim(column) and column.shape[0] != piece[0].shape[0]:
            raise ValueError(
                f"A partition has {piece[0].shape[0]:,} rows in X, and {len(column):,} in {name}."
            )
    return piece


def _draw(piece: Piece, first: int, share: float, has_classes: bool) -> tuple[Piece, Indices, Any]:
    rows, weights = first + np.arange(length_of(piece)), weights_of(piece)
    labels, codes = _groups(piece, has_classes)
    totals = Counter(dict(zip(labels, np.bincount(codes, weights, len(labels)), strict=True)))
    kept = _drawn_from(piece, rows, share, has_classes)
    return (
        _taken((*piece[:2], None if piece[2] is None else weights, piece[3]), kept),
        rows[kept],
        totals,
    )


def _drawn_from(piece: Piece, rows: Indices, share: float, has_classes: bool) -> Indices:
    if share >= 1:
        return np.arange(len(rows))
    counts = np.flatnonzero(weights_of(piece))
    return counts[drawn(rows[counts], _groups(piece, has_classes)[1][counts], share)]


def _groups(piece: Piece, has_classes: bool) -> tuple[list[Any], Indices]:
    """The labels and each row's code. Too many are left for `fit` to refuse."""
    y = np.asarray(piece[1])
    if has_classes and y.size == len(y):
        try:
            labels, codes = np.unique(y.ravel(), return_inverse=True)
        except TypeError:
            raise ValueError("The labels are of mixed types, or some are missing.") from None
        if y.dtype.kind == "f" and np.isnan(labels).any():
            raise ValueError("Some labels are missing.")
        if len(labels) <= MAX_CLASSES:
            return labels.tolist(), codes
    return [None], np.zeros(len(y), np.intp)


def _taken(piece: Any, rows: Indices) -> Any:
    X, *others = piece
    X = X.iloc[rows] if is_frame(X) else (X.tocsr() if is_sparse(X) else X)[rows]
    return X, *(None if column is None else np.asarray(column)[rows] for column in others)


def _joined(parts: Sequence[Any]) -> Any:
    if parts[0] is None:
        return None
    return (
        deferred("pandas").concat(parts, ignore_index=True)
        if is_frame(parts[0])
        else stacked(parts)
    )
