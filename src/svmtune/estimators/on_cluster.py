"""A pass over rows that stay in a Dask collection, as an ordinary graph of tasks.

Workers import this module, so it must not need scikit-learn, which would cost each of them 100 MB.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from svmtune.data.inputs import encoded_for
from svmtune.runtime.arrays import Floats, Indices, as_dense, deferred, is_sparse, sparse
from svmtune.runtime.messages import quietly
from svmtune.runtime.threads import Workers, serial_blas
from svmtune.training.data import AllRows, Data, added, total_in_parts

_dask = deferred("dask")

Piece = tuple[Any, Any, Any, Any]
"""One partition's X, y, weights and groups. The last two may be None."""

_SUMS_PER_TASK = 8
_SECONDS_BETWEEN_CHECKS = 0.02


@dataclass(frozen=True)
class Reader:
    """Makes of a piece what `fit` made of the sample."""

    empty: Data
    medians: Floats | None
    """They fill the gaps of numbers, if the sample had none."""

    def data(self, piece: Piece, first: int) -> Data:
        X, y, weights, _ = piece
        task, y, weights = self.empty.task, np.asarray(y), weights_of(piece)
        y, is_kept = y.reshape(len(y), *task.y.shape[1:]), weights > 0
        if task.classes is not None:  # A class of weight zero is not among them.
            codes = task.classes.searchsorted(y).clip(max=task.n_groups - 1)
            y, is_kept = codes, is_kept & (task.classes[codes] == y)
        elif not np.isfinite(y := y.astype(np.float64)).all():
            raise ValueError(
                f"y has NaN or infinity in row {first + np.argwhere(~np.isfinite(y))[0, 0]}."
            )
        X = self._features(X, first)
        rows = np.flatnonzero(is_kept)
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


@dataclass(frozen=True, kw_only=True)
class OnCluster(AllRows):
    survey: Any
    reader: Reader

    def total(self, function: Callable[[Data], Any], workers: Workers) -> Any:
        survey, delayed = self.survey, _dask.delayed
        work = delayed(_Pass(replace(self, survey=None), function).run, traverse=False)
        sums = [
            delayed(_apply)(work, piece, first)
            for piece, first in zip(survey.pieces, survey.firsts, strict=True)
        ]
        while len(sums) > 1:
            runs = range(0, len(sums), _SUMS_PER_TASK)
            sums = [delayed(added)(sums[first : first + _SUMS_PER_TASK]) for first in runs]
        return computed(sums, survey.client, workers.check)[0]

    def positions(self, rows: Indices) -> Indices:
        return np.asarray(self.survey.rows[rows])


class _Pass:
    """Not a dataclass, which Dask would take apart."""

    def __init__(self, whole: OnCluster, function: Callable[[Data], Any]) -> None:
        self._whole, self._function = whole, function

    def run(self, piece: Piece, first: int) -> Any:
        whole = self._whole
        with serial_blas():
            data = whole.reader.data(piece, first)
            return total_in_parts(data, whole.visited(data), whole.steps, self._function)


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


def _apply(function: Callable[..., Any], *arguments: Any) -> Any:
    return function(*arguments)


def length_of(piece: Piece) -> int:
    return int(piece[0].shape[0])


def weights_of(piece: Piece) -> Floats:
    weights = np.broadcast_to(
        1.0 if piece[2] is None else np.asarray(piece[2], float), length_of(piece)
    )
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError("sample_weight must be finite, and not negative.")
    return weights
