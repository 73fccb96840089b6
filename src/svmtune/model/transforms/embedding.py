"""The rows that the learned kernel sees: the features' stretched ranks, and their mixed values."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from svmtune.model.transforms.base import Examples, Transform, dense_columns
from svmtune.model.transforms.fences import Fences
from svmtune.model.transforms.ranks import interpolated, knots_of
from svmtune.model.transforms.scaling import ColumnSummary
from svmtune.model.transforms.weights import tree_importances
from svmtune.runtime.arrays import Features, Floats, Indices, deferred, is_sparse

_metric = deferred("svmtune.training.metric")

_ALWAYS_ALLOWED, _MOST_FEATURES = 100, 400
_MOST_CELLS, _ROWS_FOR_KNOTS = 2**23, 16_000
_SOFT_LIMIT = 6.0  # In standard deviations.
_FAR = 1e100


@dataclass(frozen=True)
class Embedding(Transform):
    """A row becomes its `columns`' ranks, and then their softly clipped values times `mixing`.

    The output is dense, and leaves out every other column.
    """

    columns: Indices
    values: Floats
    ranks: Floats
    """As in `Ranks`, but stretched where a feature matters."""
    offset: Floats
    spread: Floats
    mixing: Floats
    """Of shape (columns, columns)."""

    kind = "embedding"
    uses_labels = True

    @classmethod
    def fit(cls, X: Features, most_rows: int, examples: Examples) -> Self:
        believed = np.flatnonzero(~examples.task.wild)
        most_rows = min(most_rows, max(_MOST_CELLS // min(X.shape[1], _MOST_FEATURES), 4000))
        rows = np.sort(np.random.default_rng(0).permutation(believed)[:most_rows])
        columns = np.flatnonzero(ColumnSummary.of(X[rows]).varies())
        if len(columns) > (most := min(_MOST_FEATURES, max(len(rows), _ALWAYS_ALLOWED))):
            order = np.argsort(-tree_importances(examples)[columns], kind="stable")
            columns = np.sort(columns[order[:most]])
        columns = columns if len(columns) else np.zeros(1, np.int64)
        even, learner = cls.unlearned(X[rows], columns, examples.task.take(rows))
        metric = learner.learn(examples.workers)

        edges = np.pad(metric.widths.cumsum(axis=1, dtype=np.float64), [(0, 0), (1, 0)])
        evenly = np.broadcast_to(np.linspace(0, 1, edges.shape[1]), edges.shape)
        ranks = np.ascontiguousarray(interpolated(even.ranks.T, evenly, edges).T)
        return replace(even, ranks=ranks, mixing=metric.mixing.astype(np.float64))

    @classmethod
    def unlearned(cls, X: Features, columns: Indices, task: Any) -> tuple[Self, Any]:
        """With ranks from 0 to 1 and values of unit variance. Two values lie 1 apart in both."""
        some = slice(None, None, X.shape[0] // _ROWS_FOR_KNOTS + 1)
        chosen, weights = dense_columns(X[some], columns), task.take(some).uneven_weights
        summary = ColumnSummary.of(Fences.fit(chosen).apply(chosen), weights)
        two_valued = summary.two_valued()
        values, ranks = knots_of(chosen)
        values[two_valued] = np.linspace(summary.low, summary.high, ranks.shape[1]).T[two_valued]
        ranks[two_valued] = np.linspace(0, 1, ranks.shape[1])
        spread = np.where(two_valued, summary.high - summary.low, summary.deviation)
        spread[spread == 0] = 1.0
        even = cls(columns, values, ranks, summary.mean, spread, np.eye(len(columns)))
        return even, _metric.MetricLearner(*even._views(X), ~two_valued, task)

    def apply(self, X: Features) -> Features:
        ranks, values = self._views(X)
        return np.hstack([ranks, values @ self.mixing])

    def width_after(self, width: int) -> int:
        return 2 * len(self.columns)

    def effects(self, X: Features) -> Floats:
        """What each feature adds to the kernel's distance between these rows, on average."""
        ranks, values = self._views(X)
        # Near zero the Laplacian falls with the distance, and the Matern with 1.5 times its square.
        own = ranks.std(axis=0) + 3 * values.var(axis=0) * (self.mixing**2).sum(axis=1)
        return np.bincount(self.columns, own, X.shape[1]).astype(np.float64)

    def _views(self, X: Features) -> tuple[Floats, Floats]:
        if not is_sparse(X):
            chosen = dense_columns(X, self.columns)
            scaled = softly_clipped((chosen - self.offset) / self.spread)
            return interpolated(chosen, self.values, self.ranks), scaled
        ranks, scaled = (
            view.repeat(X.shape[0], 0) for view in self._views(np.zeros((1, X.shape[1])))
        )
        filled = X[:, self.columns].tocsc()
        for k, run in enumerate(map(slice, filled.indptr[:-1], filled.indptr[1:])):
            rows, values = filled.indices[run], filled.data[run]
            ranks[rows, k] = np.interp(values, self.values[k], self.ranks[k])
            scaled[rows, k] = softly_clipped((values - self.offset[k]) / self.spread[k])
        return ranks, scaled


def softly_clipped(values: Any) -> Any:
    values = values.clip(-_FAR, _FAR)
    return values / np.sqrt(1 + (values / _SOFT_LIMIT) ** 2)
