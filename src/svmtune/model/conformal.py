"""Prediction intervals and sets, calibrated on a cross-validation's held-out predictions.

Each held-out row gets a score of how strange its true answer is. A new row's interval or set has
every answer whose score would be among the lowest `coverage` of those.
"""

from dataclasses import dataclass
from numbers import Real
from typing import Annotated, Self

import numpy as np

from svmtune.model.function import pairs_of
from svmtune.model.kernels import row_norms
from svmtune.model.output import normalised
from svmtune.model.transforms import Shape, Stored
from svmtune.model.transforms.scaling import Scaling
from svmtune.runtime.arrays import Features, Floats, Indices, Mask

_MOST_SCORES, _ROWS_FOR_SLOPE, _WIDEST = 500, 500, 1000
_ROWS_PER_KNOT, _MOST_KNOTS, _SMOOTHING, _STEPS = 60, 8, 3.0, 12
# Errors count within these multiples of their mean, so that no size follows one row. The floor
# allows for a final model that lies just off a bound which the folds' models hit.
_LEAST_ERROR, _MOST_ERROR = 0.15, 8.0
# Where most targets are one value, such as 0, the others may be missed this many times as often.
_MOST_MISSES = 2


@dataclass(frozen=True)
class Conformal(Stored):
    scores: Annotated[Floats, Shape("scores", rising=True)]
    """Some of the held-out rows' scores. Leaving others out can only cover more."""
    coverages: Annotated[Floats, Shape("scores", rising=True)]
    """What each score covers: for the k-th of n rows of equal weight, k / (n + 1)."""

    @staticmethod
    def ranked(
        scores: Floats, weights: Floats, n_rows: int, is_rare: Mask | bool = False
    ) -> tuple[Floats, Floats]:
        """Repeated folds give more scores than `n_rows`."""
        order, of_rare = np.argsort(scores, kind="stable"), weights * is_rare
        coverages = weights[order].cumsum() / weights.sum()
        if of_rare.any():
            misses = 1 - of_rare[order].cumsum() / of_rare.sum()
            coverages = np.minimum(coverages, 1 - misses / _MOST_MISSES)
        kept = np.linspace(0, len(order) - 1, min(len(order), _MOST_SCORES)).round().astype(int)
        return scores[order[kept]], coverages[kept] * n_rows / (n_rows + 1)

    def threshold(self, coverage: float) -> float:
        if not (isinstance(coverage, Real) and 0 < float(coverage) < 1):
            raise ValueError(f"coverage must be between 0 and 1, such as 0.9; got {coverage!r}.")
        if (place := self.coverages.searchsorted(coverage - 1e-9)) == len(self.scores):
            most = np.floor(self.coverages[-1] * 1e4) / 1e4
            raise ValueError(
                f"Too few rows were held out for a coverage of {coverage:g}. The most is {most:g}."
            )
        return float(self.scores[place])


@dataclass(frozen=True)
class Sets(Conformal):
    """A class's score is minus its log-probability, by a softmax of the decision values."""

    slope: float
    by_margins: bool
    """Whether the decision values are `worst_margins`, or those of `decision_function`."""

    kind = "sets"

    @classmethod
    def fit(
        cls, decisions: Floats, y: Indices, weights: Floats, n_rows: int, *, by_margins: bool
    ) -> Self:
        by_class, some = _by_class(decisions), slice(None, None, len(y) // _ROWS_FOR_SLOPE + 1)
        lead = float(np.diff(np.sort(by_class[some], axis=1)[:, -2:]).mean()) or 1.0

        def scores(slope: float, rows: slice) -> Floats:
            return -np.take_along_axis(normalised(slope * by_class[rows]), y[rows, None], 1)[:, 0]

        slopes = (2 ** np.arange(-3, 3.5, 0.5) / lead).tolist()
        slope = min(slopes, key=lambda slope: float(weights[some] @ scores(slope, some)))
        return cls(*cls.ranked(scores(slope, slice(None)), weights, n_rows), slope, by_margins)

    def around(self, decisions: Floats, coverage: float) -> Mask:
        return -normalised(self.slope * _by_class(decisions)) <= self.threshold(coverage)

    def is_valid(self, width: int) -> bool:
        return self.slope >= 0


@dataclass(frozen=True)
class Intervals(Conformal):
    """A score is an error over the size that such a row's error usually has.

    The size's logarithm is a broken line in the prediction, plus `growth` times the row's
    remoteness from the training rows, which is measured from `offset` in units of `spread`.
    """

    knots: Annotated[Floats, Shape("knots", rising=True)]
    log_sizes: Annotated[Floats, Shape("knots")]
    growth: float
    offset: Annotated[Floats, Shape("columns")]
    spread: Annotated[Floats, Shape("columns", finite=False, positive=True)]

    kind = "intervals"

    @classmethod
    def fit(
        cls, X: Features | None, predicted: Floats, y: Floats, weights: Floats, n_rows: int
    ) -> Self:
        errors, count = abs(y - predicted), min(len(y) // _ROWS_PER_KNOT + 2, _MOST_KNOTS)
        unit = float(np.average(errors, weights=weights)) or 1.0
        knots = np.unique(np.quantile(predicted, np.linspace(0.02, 0.98, count)))
        hats = np.column_stack([np.interp(predicted, knots, hat) for hat in np.eye(len(knots))])
        sizes, growth = (errors / unit).clip(_LEAST_ERROR, _MOST_ERROR), 0.0
        if X is not None and X.shape[1] <= _WIDEST:
            scaling = Scaling.fit(X := X.astype(np.float64), "auto")
            design = np.column_stack([hats, _remoteness(X, scaling)])
            logs, held_out = _gamma_regression(design, sizes, weights, len(knots))
            growth = float(logs[-1])
        if not growth > 0:  # A remote row must never get the narrower interval.
            logs, held_out = _gamma_regression(hats, sizes, weights, len(knots))
            scaling, growth = Scaling(np.empty(0), np.empty(0)), 0.0
        ranked = cls.ranked(errors / np.exp(held_out), weights, n_rows, y != np.median(y))
        return cls(*ranked, knots, logs[: len(knots)], growth, scaling.offset, scaling.spread)

    def around(self, X: Features, predicted: Floats, coverage: float) -> Floats:
        logs = np.interp(predicted, self.knots, self.log_sizes)
        if self.growth and len(predicted):
            logs += self.growth * _remoteness(X, Scaling(self.offset, self.spread))
        return predicted[:, None] + self.threshold(coverage) * np.exp(logs)[:, None] * [-1, 1]

    def is_valid(self, width: int) -> bool:
        return self.growth == 0 or (self.growth > 0 and 0 < len(self.offset) <= width)


def worst_margins(decisions: Floats, n_classes: int) -> Floats:
    """Each class's lowest decision value in its pairs. Votes would hide how far it lies behind."""
    first, second = pairs_of(n_classes)
    own = (
        np.hstack([-decisions[:, first == k], decisions[:, second == k]]) for k in range(n_classes)
    )
    return np.column_stack([margins.min(axis=1) for margins in own])


def _by_class(decisions: Floats) -> Floats:
    return decisions if decisions.ndim == 2 else decisions[:, None] * [-0.5, 0.5]


def _remoteness(X: Features, scaling: Scaling) -> Floats:
    """A table's scores follow its own features, and are left out."""
    with np.errstate(over="ignore"):
        squares = row_norms(scaling.apply(X[:, : len(scaling.offset)]))[:, 0]
    return np.asarray(np.log1p(np.minimum(squares / len(scaling.offset), 1e12)))


def _gamma_regression(
    design: Floats, sizes: Floats, weights: Floats, n_knots: int
) -> tuple[Floats, Floats]:
    """The coefficients of the log of the mean size, and each row's own as if it were left out."""
    bends = np.eye(design.shape[1])
    bends = np.vstack([np.diff(bends[:n_knots], axis=0), bends[n_knots:] / 2])
    weighted = design.T * (weights / weights.mean())
    curvature = weighted @ design + _SMOOTHING * bends.T @ bends + 1e-9 * np.eye(len(weighted))
    solver = np.linalg.solve(curvature, weighted)
    targets = np.log(sizes) + 0.5
    for _ in range(_STEPS):
        logs = design @ (coefficients := solver @ targets)
        targets = logs + (sizes / np.exp(logs)).clip(max=_MOST_ERROR) - 1
    leverages = (design * solver.T).sum(axis=1).clip(max=0.5)
    return coefficients, logs - leverages / (1 - leverages) * (targets - logs)
