"""A compressed model's vectors: choosing them, moving them, and measuring what the model loses.

They are called centres, as they need not be rows. Their coefficients are solved for at every step.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

from svmtune.model.function import DecisionFunction, pair_number
from svmtune.model.kernels import Kernel, pairwise
from svmtune.model.model import Size
from svmtune.model.output import (
    BestClass,
    Classes,
    Indicators,
    Inliers,
    Output,
    Targets,
    Values,
    best_class,
)
from svmtune.runtime.arrays import Features, Floats, Indices, is_sparse
from svmtune.runtime.threads import Workers
from svmtune.solver.evaluator import kernel_product
from svmtune.solver.points import PointLayout

_LEAST_WEIGHT = 0.03
# A rare class may lose this many times the share that all rows may, and so may the probabilities.
_FOR_A_CLASS, _FOR_PROBABILITIES = 8, 6
_FEWEST_OF_A_CLASS = 15
# However noisy a target, its variance counts for at most this many times the predictions'.
_MOST_NOISE = 4

_RIDGE, _PRICE = 1e-11, 1e-4
_STEP = 1e-6
# Sums of differences have no matrix product to move them by.
_WIDEST_MOVED_SUMS = 40


@dataclass(frozen=True)
class Importance:
    """A point's weight in a pair is its `weights` times its group's entry in `of_groups`."""

    weights: Floats
    groups: Indices
    of_groups: Floats
    """Of shape (groups, pairs)."""


def importance_of(output: Output, decisions: Floats) -> Importance:
    """Points near a boundary count most, and in the pairs of their own class."""
    one_group = np.zeros(len(decisions), np.intp), np.ones((1, decisions.shape[1]))
    if isinstance(output, Values | Targets):
        is_logarithm = isinstance(output, Values) and output.is_logarithm
        values = np.exp(decisions[:, 0]) if is_logarithm else np.ones(len(decisions))
        return Importance((values / values.mean()).clip(0.3, 10), *one_group)
    if isinstance(output, BestClass):
        runner_up, best = np.sort(output.scores(decisions), axis=1)[:, -2:].T
        return Importance(_LEAST_WEIGHT + 1 / (1 + (best - runner_up) ** 4), *one_group)
    margins = np.abs(_in_margins(output, decisions))
    if not isinstance(output, Classes) or len(output.labels) == 2:
        return Importance(_LEAST_WEIGHT + 1 / (1 + margins.min(axis=1) ** 4), *one_group)
    classes, winners = np.arange(len(output.labels))[:, None], _winners(output, decisions)
    is_own = np.any([classes == side for side in np.triu_indices(len(classes), 1)], axis=0)
    nearest = np.where(is_own[winners], margins, np.inf).min(axis=1)
    others = (1.0 if output.calibration else 0.1) / len(classes)
    return Importance(_LEAST_WEIGHT + 1 / (1 + nearest**4), winners, np.where(is_own, 1.0, others))


def measure_loss(
    output: Output, original: Floats, found: Floats, vectors: int, variance: Floats | None
) -> tuple[Size, float]:
    """The figures of this size, and a stricter loss that guards rare classes and probabilities.

    A regression loses what its changes add to the error, out of the target's `variance`.
    """
    if isinstance(output, Values | Targets):
        old, new = (output.predict(each).reshape(len(each), -1) for each in (original, found))
        errors, spread = ((new - old) ** 2).mean(axis=0), old.var(axis=0).clip(1e-300)
        whole = spread if variance is None else variance.clip(spread, _MOST_NOISE * spread)
        loss = float((errors / whole).mean())
        # A logarithm's small values matter too, though they hardly move R2.
        in_decisions = ((found - original) ** 2).mean() / max(original.var(), 1e-300) / _MOST_NOISE
        return Size(vectors, float(1 - (errors / spread).mean()), loss), max(loss, in_decisions)
    drift = 0.0
    if isinstance(output, Classes):
        before, after = _winners(output, original), _winners(output, found)
        costs, drift = _costs(output, original, found, before, after)
    else:
        old, new = (_in_margins(output, each) for each in (original, found))
        before, after = ((each.ravel() > 0).astype(np.intp) for each in (old, new))
        costs = np.tanh(np.abs(old)).ravel() * (before != after)
        if isinstance(output, Indicators) and (sigmoids := output.calibration):
            old, new = (np.exp(sigmoids.log_probabilities(each, 2)) for each in (original, found))
            drift = float(np.abs(new - old).mean())
    counts = np.bincount(before)
    by_class = np.bincount(before, costs) / counts.clip(_FEWEST_OF_A_CLASS)
    size = Size(vectors, float(np.mean(before == after)), float(costs.mean()))
    return size, max(size.loss, by_class.max() / _FOR_A_CLASS, drift / _FOR_PROBABILITIES)


def _costs(
    output: Classes, original: Floats, found: Floats, before: Indices, after: Indices
) -> tuple[Floats, float]:
    """How much likelier each old answer was than the new one, and the probabilities' drift."""
    n_classes, rows = len(output.labels), np.arange(len(before))
    if output.calibration:
        old, new = (
            np.exp(output.calibration.log_probabilities(each, n_classes))
            for each in (original, found)
        )
        drift = float(np.abs(new - old).sum(axis=1).mean() / 2)
        return np.abs(old[rows, before] - old[rows, after]), drift
    if isinstance(output, BestClass):
        leads = original[rows, before] - original[rows, after]
    else:
        leads = original[rows, pair_number(before, after, n_classes)] * (before != after)
    return np.tanh(np.abs(leads)), 0.0  # A decision value is about half of the log-odds.


def _winners(output: Classes, decisions: Floats) -> Indices:
    return best_class(output.scores(decisions))


def _in_margins(output: Output, decisions: Floats) -> Floats:
    """Decision values in units of the margin or, for a one-class model, of their own spread."""
    if isinstance(output, Inliers):
        return np.asarray(decisions / (decisions.std() or 1.0))
    if isinstance(output, Indicators) and output.calibration:
        return output.scores(decisions) / 2
    if isinstance(output, Classes) and (calibration := output.calibration):
        preferences = output.preferences if len(output.labels) == 2 else None
        shift = 0 if preferences is None else np.diff(preferences)
        return np.asarray((decisions * calibration.slopes + calibration.offsets + shift) / 2)
    return decisions


@dataclass(frozen=True)
class LeastSquaresFit:
    coefficients: Floats
    """Of shape (centres, pairs)."""
    intercepts: Floats
    pulls: Floats
    """Each point's weight times its error, of shape (points, pairs)."""
    error: float


@dataclass(frozen=True)
class Imitation:
    """Weighted least squares from a kernel's values at `points` to `targets`, (points, pairs)."""

    kernel: Kernel
    points: Features
    targets: Floats
    importance: Importance
    largest: float
    """About the largest coefficient to allow. A huge one would spike near its centre."""

    def values(self, centres: Features) -> Floats:
        """The kernel values, of shape (points, centres)."""
        if not is_sparse(self.points):
            return np.asarray(self.kernel.of(*self._tiles(centres)))
        layout = PointLayout.for_kernel(self.kernel, centres, sums_to_zero=False)
        sides = layout.place(self.points), layout.place(centres)
        return kernel_product(self.kernel, *sides, np.eye(centres.shape[0]), Workers())

    def fit(self, values: Floats) -> LeastSquaresFit:
        weights, groups = self.importance.weights, self.importance.groups
        of_groups = self.importance.of_groups
        means, spreads = values.mean(axis=0), values.std(axis=0).clip(1e-100)
        design = np.column_stack([(values - means) / spreads, np.ones(len(values))])
        rooted = design * np.sqrt(weights)[:, None]
        grams = np.array(
            [part.T @ part for part in (rooted[groups == k] for k in range(len(of_groups)))]
        )
        price = _PRICE * self._variation / self.largest**2
        ridge = np.diag(np.r_[price / spreads**2, 0] + _RIDGE * weights.sum())
        sides = design.T @ (self._weights * self.targets)
        if len(grams) == 1:
            solved = np.linalg.solve(grams[0] + ridge, sides)
        else:
            by_pair = np.tensordot(of_groups.T, grams, 1) + ridge
            solved = np.linalg.solve(by_pair, sides.T[:, :, None])[:, :, 0].T
        errors = design @ solved - self.targets
        coefficients, pulls = solved[:-1] / spreads[:, None], self._weights * errors
        error = float(np.vdot(pulls, errors) + price * (coefficients**2).sum())
        return LeastSquaresFit(coefficients, solved[-1] - means @ coefficients, pulls, error)

    def function_of(self, centres: Features) -> DecisionFunction:
        fitted, sizes = self.fit(self.values(centres)), np.array([centres.shape[0]])
        return DecisionFunction(
            self.kernel, centres, sizes, fitted.coefficients.T, fitted.intercepts
        )

    def choose(self, present: Floats, candidates: Floats, count: int) -> Indices:
        """Orthogonal least squares: each pick removes the most error that those before it leave."""
        roots = np.sqrt(self.importance.weights)[:, None]
        basis = np.linalg.qr(np.column_stack([present, np.ones(len(present))]) * roots)[0]
        news = candidates * roots
        news -= basis @ (basis.T @ news)
        gram, gains = news.T @ news, news.T @ (self.fit(present).pulls / roots)
        floor, picks = 1e-10 * gram.diagonal() + 1e-300, list[int]()
        for _ in range(count):
            sizes = gram.diagonal()
            scores = (gains**2).sum(axis=1) / np.where(sizes > floor, sizes, np.inf)
            scores[picks] = -1
            picks.append(pick := int(scores.argmax()))
            shares = gram[pick] / max(sizes[pick], floor[pick])
            gram, gains = gram - np.outer(shares, gram[pick]), gains - np.outer(shares, gains[pick])
        return np.array(picks)

    def move(self, centres: Floats, steps: int) -> Floats:
        """Move the centres by L-BFGS. Optimal coefficients add nothing to the gradient."""
        parts, unit = self.kernel.parts(centres.shape[1]), self.points.std() or 1.0
        moving = [
            k
            for k, (part, power) in enumerate(parts)
            if power != 1 or part.stop - part.start <= _WIDEST_MOVED_SUMS
        ]
        still = self._tiles(centres)

        def error_and_gradient(flat: Floats) -> tuple[float, Floats]:
            moved, tiles = unit * flat.reshape(centres.shape), list(still)
            for k in moving:
                tiles[k] = self._tile(moved, *parts[k])
            values = self.kernel.of(*tiles)
            fitted, gradient = self.fit(values), np.zeros_like(moved)
            pulls = fitted.pulls @ fitted.coefficients.T
            for k in moving:
                (part, power), step = parts[k], _STEP * (np.abs(tiles[k]).mean() or 1.0)
                slopes = (
                    self.kernel.of(*tiles[:k], tiles[k] + step, *tiles[k + 1 :]) - values
                ) / step
                gradient[:, part] = _through_tile(
                    pulls * slopes, self.points[:, part], moved[:, part], power
                )
            error = fitted.error + 1e-300  # Its logarithm has the same scale on any data.
            return np.log(error), 2 * unit * gradient.ravel() / error

        if not moving:
            return centres
        options = {"maxiter": steps, "maxfun": steps + 4}
        with np.errstate(all="ignore"):
            found = minimize(
                error_and_gradient,
                centres.ravel() / unit,
                jac=True,
                method="L-BFGS-B",
                options=options,
            )
        return unit * found.x.reshape(centres.shape) if np.isfinite(found.fun) else centres

    @cached_property
    def _weights(self) -> Floats:
        return self.importance.weights[:, None] * self.importance.of_groups[self.importance.groups]

    @cached_property
    def _variation(self) -> float:
        """The error of a constant, for one pair on average."""
        return float((self._weights.sum(axis=0) * self.targets.var(axis=0)).mean())

    def _tiles(self, centres: Floats) -> list[Floats]:
        return [self._tile(centres, *part) for part in self.kernel.parts(centres.shape[1])]

    def _tile(self, centres: Floats, part: slice, power: int) -> Floats:
        points, centres = self.points[:, part], centres[:, part]
        return np.asarray(
            cdist(points, centres, "cityblock") if power == 1 else pairwise(points, centres, power)
        )


def _through_tile(slopes: Floats, points: Floats, centres: Floats, power: int) -> Floats:
    """From derivatives by a tile, (points, centres), to those by the centres."""
    if power == 1:
        by_feature = zip(points.T, centres.T, strict=True)
        return np.array(
            [np.einsum("ij,ij->j", slopes, np.sign(z - x[:, None])) for x, z in by_feature]
        ).T
    pulled = slopes.T @ points
    return pulled if power == 0 else 2 * (slopes.sum(axis=0)[:, None] * centres - pulled)
