"""The likelihood that the learned kernel climbs, on one batch of rows, and its derivatives.

The targets have the covariance `signal * m + noise`, where m is the mean of a Laplacian kernel on
the rows' stretched ranks and a Matern kernel on their mixed values.

All arrays are float32. Unless its name says otherwise, one has the batch's rows along its last
axis, which is padded with zeros to whole lines.
"""

from typing import NamedTuple

import numpy as np

from svmtune.runtime.arrays import Floats, Indices
from svmtune.runtime.compiled import borrowing, empty, index, inner, vectorised
from svmtune.runtime.lines import LINE_BYTES, line_at, set_line, where_below, zero_line
from svmtune.solver.formulas import expm1
from svmtune.solver.sums import add_pairwise, padded_zeros

BINS = 16
_TIE_BREAK = np.float32(2.0**-23)
_PIVOTS_PER_PASS = 16


class Rows(NamedTuple):
    ranks: Floats
    """From 0 to 1, of shape (features, rows). The others have the rows along their first axis."""
    values: Floats
    targets: Floats
    """Their variances sum to 1."""
    noise_scales: Floats


@inner
@vectorised
def slopes(
    rows: Rows,
    batch: Indices,
    signal: np.float32,
    noise: np.float32,
    widths: Floats,
    mixing: Floats,
) -> tuple[float, float, Floats, Floats]:
    """The log likelihood's derivatives by the log signal, log noise, widths and mixing.

    It is the mean over the outputs.
    """
    size, n_features = len(batch), len(widths)
    even, ranks = padded_zeros(n_features, size), padded_zeros(n_features, size)
    noises = empty(size, np.float32)
    for i in range(size):
        noises[i] = noise * rows.noise_scales[batch[i]]
    for feature in range(n_features):
        for i in range(size):  # Without ties, one comparison tells the sign of a difference.
            even[feature, i] = rows.ranks[feature, batch[i]] + _TIE_BREAK * np.float32(i)
        for place in range(BINS):
            for i in range(ranks.shape[1]):
                ranks[feature, i] += widths[feature, place] * _passed(even[feature, i], place)
    values_by_row, mixed = _taken(rows.values, batch), padded_zeros(n_features, size)
    add_pairwise(mixing, _transposed(values_by_row), mixed, np.bool_(False))

    covariance, by_sum, by_square = _covariance(ranks, mixed, signal, size)
    # The derivative along any change dK of the covariance is sum(slope * dK) / 2.
    slope, solved = negated_inverse(covariance, noises), padded_zeros(rows.targets.shape[1], size)
    of_widths, of_mixing = (
        padded_zeros(n_features, index(BINS)),
        padded_zeros(n_features, n_features),
    )
    if not len(slope):  # Rounding outweighs the noise, so only more noise can help.
        return 0.0, float(size), of_widths, of_mixing
    add_pairwise(_taken(rows.targets, batch), slope, solved, np.bool_(False))
    add_pairwise(solved, solved, slope, np.bool_(False))

    of_signal = of_noise = 0.0
    totals = padded_zeros(index(1), size)
    for i in range(size):
        by_sum[i, i] = by_square[i, i] = along = of_sums = of_squares = np.float32(0)
        for k in range(slope.shape[1]):
            along += slope[i, k] * covariance[i, k]
            by_sum[i, k] *= slope[i, k]
            by_square[i, k] *= slope[i, k]
            of_sums, of_squares = of_sums + by_sum[i, k], of_squares + by_square[i, k]
        of_signal += float(along) / 2
        of_noise += noises[i] * slope[i, i] / 2
        totals[0, i], by_square[i, i] = of_sums, -of_squares

    of_mixed, of_ranks = padded_zeros(n_features, size), padded_zeros(n_features, size)
    add_pairwise(_transposed(mixed), by_square, of_mixed, np.bool_(False))
    add_pairwise(values_by_row, _transposed(of_mixed), of_mixing, np.bool_(False))
    _sum_with_signs(even, by_sum, totals, of_ranks)
    for feature in range(n_features):
        for place in range(BINS):
            total = np.float32(0)
            for i in range(ranks.shape[1]):
                total += of_ranks[feature, i] * _passed(even[feature, i], place)
            of_widths[feature, place] = total
    return of_signal, of_noise, of_widths, of_mixing


@inner
@vectorised
def _passed(rank: np.float32, place: int) -> np.float32:
    """The share of a bin that lies below a rank."""
    share, zero, one = rank * np.float32(BINS) - np.float32(place), np.float32(0), np.float32(1)
    share = share if share > zero else zero
    return share if share < one else one


@inner
@vectorised
def _taken(matrix: Floats, rows: Indices) -> Floats:
    found = empty((len(rows), matrix.shape[1]), np.float32)
    for i in range(len(rows)):
        for k in range(matrix.shape[1]):
            found[i, k] = matrix[rows[i], k]
    return found


@inner
@vectorised
def _transposed(matrix: Floats) -> Floats:
    found = padded_zeros(matrix.shape[1], len(matrix))
    for k in range(len(found)):
        for i in range(len(matrix)):
            found[k, i] = matrix[i, k]
    return found


@inner
@vectorised
def _covariance(
    ranks: Floats, values: Floats, signal: np.float32, size: int
) -> tuple[Floats, Floats, Floats]:
    """The covariance, and its fall with the ranks' distance and half the values' squared one."""
    covariance, norms = padded_zeros(size, size), padded_zeros(index(1), size)
    by_sum, by_square = padded_zeros(size, size), padded_zeros(size, size)
    add_pairwise(ranks, ranks, by_sum, np.bool_(True))
    add_pairwise(values, values, by_square, np.bool_(False))
    zero, one, three = np.float32(0), np.float32(1), np.float32(3)
    for i in range(size):
        norms[0, i] = by_square[i, i]
    for i in range(size):
        own = norms[0, i]
        for k in range(covariance.shape[1]):
            half = signal * np.float32(0.5) if np.int32(k) < np.int32(size) else zero
            square = own + norms[0, k] - by_square[i, k] - by_square[i, k]
            r = np.sqrt(three * square if square > zero else zero)
            smooth, rough = half * (expm1(-r) + one), half * (expm1(-by_sum[i, k]) + one)
            covariance[i, k] = rough + (one + r) * smooth
            by_sum[i, k], by_square[i, k] = rough, three * smooth
    return covariance, by_sum, by_square


@inner
@vectorised
def negated_inverse(matrix: Floats, noises: Floats) -> Floats:
    """Of a symmetric matrix plus a diagonal. It has no rows unless that is positive definite.

    This is Gauss-Jordan elimination. On a matrix scaled to a unit diagonal, a pivot's step is a
    symmetric update of rank one, and a run of them share each pass over the matrix. At this size
    LAPACK is slower, and holds the GIL.
    """
    size, width, one = len(matrix), matrix.shape[1], np.float32(1)
    swept, scales = empty((size, width), np.float32), padded_zeros(index(1), size)
    for i in range(size):
        scales[0, i] = one / np.sqrt(matrix[i, i] + noises[i])
    _scale(matrix, scales, swept)
    for first in range(0, size, _PIVOTS_PER_PASS):
        count = min(_PIVOTS_PER_PASS, size - first)
        lines, factors = empty((count, width), np.float32), empty((count, width), np.float32)
        for own in range(count):
            j = first + own
            swept[j, j] += noises[j] * scales[0, j] * scales[0, j]
            for k in range(0, width, LINE_BYTES // 4):
                line = line_at(swept, j, k, LINE_BYTES)
                for earlier in range(own):
                    line += line_at(lines, earlier, k, LINE_BYTES) * factors[earlier, j]
                set_line(lines, own, k, line)
            pivot = lines[own, j]
            if not pivot > 0:
                return empty((0, width), np.float32)
            lines[own, j] -= one
            swept[j, j] -= one + one
            for k in range(0, width, LINE_BYTES // 4):
                set_line(factors, own, k, line_at(lines, own, k, LINE_BYTES) * (-one / pivot))
        add_pairwise(factors, lines, swept, np.bool_(False))
    _scale(swept, scales, swept)
    return swept


@inner
@borrowing
@vectorised
def _scale(matrix: Floats, scales: Floats, out: Floats) -> None:
    """Multiply its rows and its columns by `scales`, of shape (1, columns)."""
    for i in range(len(matrix)):
        for k in range(0, matrix.shape[1], LINE_BYTES // 4):
            both = line_at(scales, 0, k, LINE_BYTES) * scales[0, i]
            set_line(out, i, k, line_at(matrix, i, k, LINE_BYTES) * both)


@inner
@borrowing
@vectorised
def _sum_with_signs(keys: Floats, weights: Floats, totals: Floats, out: Floats) -> None:
    """out[f, i] = sum of weights[k, i] * sign(keys[f, k] - keys[f, i]), given `totals` over k."""
    for i in range(0, keys.shape[1], LINE_BYTES // 4):
        total = line_at(totals, 0, i, LINE_BYTES)
        for f in range(0, len(keys), 2):
            g = min(f + 1, len(keys) - 1)
            keys_f, keys_g = line_at(keys, f, i, LINE_BYTES), line_at(keys, g, i, LINE_BYTES)
            sum_f, sum_g = zero_line(out, LINE_BYTES), zero_line(out, LINE_BYTES)
            for k in range(len(weights)):
                line = line_at(weights, k, i, LINE_BYTES)
                sum_f += where_below(keys_f, keys[f, k], line)
                sum_g += where_below(keys_g, keys[g, k], line)
            set_line(out, f, i, sum_f + sum_f - total)
            set_line(out, g, i, sum_g + sum_g - total)
