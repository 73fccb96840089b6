"""Training on a Dask collection: the sample that is drawn from it, and passes over all rows.

Workers import this module, so it must not need scikit-learn, which would cost each of them 100 MB.
"""

import operator
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, repeat
from typing import Any

import numpy as np

from svmtune.data.frames import encoded_for
from svmtune.data.limits import MAX_CLASSES
from svmtune.runtime.arrays import (
    Floats,
    Indices,
    as_dense,
    deferred,
    is_frame,
    is_sparse,
    sparse,
    stacked,
)
from svmtune.runtime.messages import quietly
from svmtune.runtime.threads import Workers, serial_blas
from svmtune.training.data import AllRows, Data, added, drawn, sample_size, total_in_parts

_dask, _pandas = deferred("dask"), deferred("pandas")

Piece = tuple[Any, Any, Any, Any]
"""One partition's X, y, weights and groups. The last two may be None."""

_SUMS_PER_TASK = 8
_SECONDS_BETWEEN_CHECKS = 0.02
_NAMES = ("X", "y", "sample_weight", "groups")


@dataclass(frozen=True)
class Partitioned:
    pieces: Sequence[Any]
    """Each is a delayed `Piece`."""
    width: int

    @classmethod
    def of(cls, X: Any, y: Any, *others: Any) -> "Partitioned":
        if isinstance(X, Partitioned):
            return X
        if X.ndim != 2 or y is None:
            raise ValueError("A Dask X needs two dimensions, and a y with a target for each row.")
        X = X.rechunk({1: -1}) if hasattr(X, "rechunk") else X
        columns = map(partial(_parts, X), _NAMES, (X, y, *others))
        return cls(list(map(_dask.delayed(_checked), *columns)), X.shape[1])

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
    """A sample of a Dask collection, and what a later pass over all rows needs."""

    sample: Piece
    rows: Indices
    """The sampled rows' numbers in the whole collection."""
    n_rows: int
    totals: Counter[Any]
    pieces: Sequence[Any]
    firsts: Sequence[int]
    client: Any

    def with_all_rows(self, sample: Data) -> Data:
        if len(self.rows) == self.n_rows:
            return sample
        labels = [None] if sample.task.classes is None else sample.task.classes.tolist()
        totals = np.array([self.totals[label] for label in labels], np.float64)
        medians = None if is_sparse(sample.X) else np.median(sample.X[:2000], axis=0)
        empty, n_rows = sample.part(np.arange(0)), self.n_rows
        whole = OnCluster(n_rows=n_rows, totals=totals, survey=self, empty=empty, medians=medians)
        return replace(sample, all_rows=whole)


def _parts(X: Any, name: str, column: Any) -> list[Any]:
    """The column, cut into the same partitions as X."""
    n_parts, is_lazy = X.npartitions, hasattr(column, "to_delayed")
    if column is None or np.isscalar(column):
        return [column] * n_parts
    if hasattr(X, "chunks") and not is_lazy and len(column) == X.shape[0]:
        return list(np.split(np.asarray(column), np.cumsum(X.chunks[0])[:-1]))
    if hasattr(X, "chunks") and hasattr(column, "chunks") and column.shape[0] == X.shape[0]:
        column = column.rechunk((X.chunks[0], *[-1] * (column.ndim - 1)))
    if is_lazy and column.npartitions == n_parts:
        parts = column.to_delayed(optimize_graph=False)  # That would merge a narrow one's parts.
        return list(np.ravel(parts) if isinstance(parts, np.ndarray) else parts)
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
    piece = (*piece[:2], None if piece[2] is None else weights, piece[3])
    labels, codes = _groups(piece, has_classes)
    totals = Counter(dict(zip(labels, np.bincount(codes, weights, len(labels)), strict=True)))
    kept = _drawn_from(piece, rows, share, has_classes)
    return _taken(piece, kept), rows[kept], totals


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
    if is_frame(parts[0]):
        return _pandas.concat(parts, ignore_index=True)
    return None if parts[0] is None else stacked(parts)


@dataclass(frozen=True, kw_only=True)
class OnCluster(AllRows):
    survey: Survey | None
    """None in the copy that goes to the workers."""
    empty: Data
    """No rows of the sample, but all that was done to prepare it."""
    medians: Floats | None
    """For the gaps in other partitions, if the sample had none."""

    def total(self, function: Callable[[Data], Any], workers: Workers) -> Any:
        assert self.survey is not None
        survey, delayed = self.survey, _dask.delayed
        # As an argument, the function and all that it holds are in the graph only once.
        work = delayed(partial(replace(self, survey=None)._total_in, function), traverse=False)
        sums = list(map(delayed(operator.call), repeat(work), survey.pieces, survey.firsts))
        while len(sums) > 1:
            runs = range(0, len(sums), _SUMS_PER_TASK)
            sums = [delayed(added)(sums[first : first + _SUMS_PER_TASK]) for first in runs]
        return computed(sums, survey.client, workers.check)[0]

    def positions(self, rows: Indices) -> Indices:
        assert self.survey is not None
        return np.asarray(self.survey.rows[rows])

    def _total_in(self, function: Callable[[Data], Any], piece: Piece, first: int) -> Any:
        with serial_blas():
            data = self._data(piece, first)
            return total_in_parts(data, self.visited(data), self.steps, function)

    def _data(self, piece: Piece, first: int) -> Data:
        """A partition's rows, prepared in the way that `fit` prepared the sample."""
        task, y, weights = self.empty.task, np.asarray(piece[1]), weights_of(piece)
        y, is_kept = y.reshape(len(y), *task.y.shape[1:]), weights > 0
        if task.classes is not None:  # A class of weight zero is not among them.
            codes = task.classes.searchsorted(y).clip(max=task.n_groups - 1)
            y, is_kept = codes, is_kept & (task.classes[codes] == y)
        elif not np.isfinite(y := y.astype(np.float64)).all():
            row = first + np.argwhere(~np.isfinite(y))[0, 0]
            raise ValueError(f"y has NaN or infinity in row {row}.")
        X, rows = self._features(piece[0], first), np.flatnonzero(is_kept)
        task = replace(task, y=y[rows].astype(task.y.dtype), weights=weights[rows])
        return replace(self.empty, X=X if is_kept.all() else X[rows], task=task, rows=first + rows)

    def _features(self, X: Any, first: int) -> Any:
        if layout := self.empty.layout:  # A category that the sample lacks is too rare to matter.
            with quietly():
                X = X if (encoded := encoded_for(layout, X)) is None else encoded
        X = sparse.csr_matrix(X, dtype=np.float64) if is_sparse(X) else np.asarray(X)
        X = X.astype(np.float64) if X.dtype.kind != "f" else X
        if not np.isfinite((values := X.data if is_sparse(X) else X).sum(dtype=np.float64)):
            if np.isinf(values).any() or self.medians is None:
                raise ValueError(
                    f"X has infinity or NaN in the partition that begins at row {first}."
                )
            X = np.where(np.isnan(X), self.medians, X)
        X = self.empty.narrowing.apply(X) if self.empty.narrowing else X
        return sparse.csr_matrix(X) if is_sparse(self.empty.X) else as_dense(X)


def computed(tasks: list[Any], client: Any, check: Callable[[], None] = lambda: None) -> list[Any]:
    """Without a client, Dask's own choice of scheduler computes them."""
    if client is None:
        check()
        return list(_dask.compute(*tasks))
    futures = client.compute(tasks)
    try:
        for future in futures:
            while not future.done():
                check()
                time.sleep(_SECONDS_BETWEEN_CHECKS)
        return list(client.gather(futures))
    finally:
        client.cancel(futures)


def length_of(piece: Piece) -> int:
    return int(piece[0].shape[0])


def weights_of(piece: Piece) -> Floats:
    given = 1.0 if piece[2] is None else np.asarray(piece[2], float)
    weights = np.broadcast_to(given, length_of(piece))
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError("sample_weight must be finite, and not negative.")
    return weights
