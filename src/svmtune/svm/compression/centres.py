"""Choosing centres greedily and moving them, with the coefficients solved for at every step."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

from svmtune.arrays import Features, Floats, Indices, is_sparse
from svmtune.kernels.kernel import Kernel
from svmtune.kernels.plain import pairwise
from svmtune.kernels.streamed import kernel_product
from svmtune.svm.compression.losses import Importance
from svmtune.svm.function import DecisionFunction
from svmtune.workers import Workers

_RIDGE, _PRICE = 1e-11, 1e-4
_STEP = 1e-6
# Sums of differences have no matrix product to move them by.
_WIDEST_MOVED_SUMS = 40


@dataclass(frozen=True)
class Expansion:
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
        """Of shape (points, centres)."""
        if not is_sparse(self.points):
            return np.asarray(self.kernel.of(*self._tiles(centres)))
        frame = self.kernel.frame(centres, sums_to_zero=False)
        sides = frame.place(self.points), frame.place(centres)
        return kernel_product(self.kernel, *sides, np.eye(centres.shape[0]), Workers())

    def fit(self, values: Floats) -> Expansion:
        weights, groups, of_groups = (
            self.importance.weights,
            self.importance.groups,
            self.importance.of_groups,
        )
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
        return Expansion(coefficients, solved[-1] - means @ coefficients, pulls, error)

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
        """By L-BFGS. The coefficients are optimal, so they add nothing to the gradient."""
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
