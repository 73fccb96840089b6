"""Solves a least-squares SVM's linear system, by Cholesky's method and conjugate gradients.

LAPACK's own factorisation would need the whole square in memory, hold the GIL, use one thread and
ignore Ctrl-C. This one goes a panel of rows at a time, and can stop early. A kernel's few large
eigenvalues are nearly all in any even sample of its rows. So once the first panels are eliminated,
the rest of the system needs only a few dozen iterations.
"""

import math
from collections.abc import Callable
from functools import partial
from itertools import pairwise, starmap

import numpy as np
from scipy.linalg import get_lapack_funcs

from svmtune.runtime.arrays import Floats, Indices, aligned_empty, even_slices
from svmtune.runtime.compiled import borrowing, fused, high_bits, inner, reinterpret, vectorised
from svmtune.runtime.lines import LINE_BYTES, RUN, line_at, set_line, sum_of, zero_line
from svmtune.runtime.threads import Workers

_NARROWEST, _WIDEST, _PANELS = 128, 512, 16
_PANELS_FOR_EACH_ELIMINATED = 5
# An iteration must read the matrix, which takes as long as the arithmetic of this many sides.
_FEWEST_SIDES = 3
# Past this size an iteration leaves the cache, while the factorisation gains from more threads.
_LARGE = 2048
_USUAL_ITERATIONS, _PATIENCE = 25, 3
_FEWEST_TO_JUDGE = 12
_TINY = 1e-300
_ENTRIES_PER_CALL = 2**28  # Between calls Python gets to see Ctrl-C and the clock.


class Cholesky:
    """`make(rows)` gives those rows of a symmetric matrix, from the diagonal to the last column.

    Once eliminated, such a panel is the upper factor's, with its diagonal block inverted.
    The matrix is padded to whole lines with rows of the identity.
    """

    def __init__(
        self, size: int, make: Callable[[slice], Floats], dtype: np.dtype, workers: Workers
    ) -> None:
        height = min(max(size // _PANELS, _NARROWEST), _WIDEST)
        runs = even_slices(-(-size // RUN), height // RUN)
        self._ends = RUN * np.array([0, *(run.stop for run in runs)])
        self._runs, self._workers = list(starmap(slice, pairwise(self._ends))), workers
        heights, self._n_done = np.diff(self._ends), 0
        stops = np.cumsum(heights * (self._ends[-1] - self._ends[:-1]))
        self._values = aligned_empty((1, stops[-1]), dtype, LINE_BYTES)
        parts = np.split(self._values[0], stops[:-1])
        self._panels = [part.reshape(n, -1) for part, n in zip(parts, heights, strict=True)]

        def fill(place: int) -> None:
            run, panel = self._runs[place], self._panels[place]
            height, width = (values := make(slice(run.start, min(run.stop, size)))).shape
            panel[:height, :width], panel[:, width:], panel[height:] = values, 0, 0
            np.fill_diagonal(panel[height:, height:], 1)

        workers.map(fill, range(len(runs)))

    def solve(self, right_sides: Floats, tol: float = 0.0) -> Floats:
        """For an array of shape (size, sides). With a `tol`, no residual need be smaller than that.

        Iterations are few only if the rows are in no order. Raises `LinAlgError` if a pivot is not
        positive.
        """
        size, n_sides = right_sides.shape
        # So many iterations cost as much as all the panels.
        affordable = min(size, _LARGE) // (8 * max(n_sides, _FEWEST_SIDES))
        may_iterate = tol > 0 and affordable >= _USUAL_ITERATIONS
        n_panels = len(self._runs)
        self._eliminate(round(n_panels / _PANELS_FOR_EACH_ELIMINATED) if may_iterate else n_panels)
        found = np.zeros((self._ends[-1], n_sides), self._values.dtype)
        found[:size] = right_sides
        done = list(zip(self._runs, self._panels, strict=True))[: self._n_done]
        for run, panel in done:
            found[run] = panel[:, : len(panel)].T @ found[run]
            found[run.stop :] -= panel[:, len(panel) :].T @ found[run]
        if self._n_done < n_panels:
            rest = found[self._ends[self._n_done] :]
            if (solved := self._iterated(rest.T, tol, affordable)) is None:
                return self.solve(right_sides)
            rest[:] = solved.T
        for run, panel in reversed(done):
            known = panel[:, len(panel) :] @ found[run.stop :]
            found[run] = panel[:, : len(panel)] @ (found[run] - known)
        return found[:size].astype(np.float64)

    def _eliminate(self, count: int) -> None:
        """Factorise the first `count` panels, and leave the others as they are."""
        for place, panel in enumerate(self._panels[:count]):
            if place >= self._n_done:
                block, rest = panel[:, : len(panel)], panel[:, len(panel) :]
                block[:] = _inverse_factor(block)
                rest[:] = block.T @ rest
            later = range(max(place + 1, self._n_done), count)
            self._workers.map(partial(self._subtract, place), later)
        self._n_done = max(self._n_done, count)

    def _subtract(self, done: int, later: int) -> None:
        self._workers.check()
        panel = self._panels[later]
        factor = self._panels[done][:, -panel.shape[1] :]
        panel -= factor[:, : len(panel)].T @ factor

    def _iterated(self, residuals: Floats, tol: float, affordable: int) -> Floats | None:
        """Conjugate gradients on what elimination has left, for each row of `residuals`.

        They gain digits at an even pace, and give up if the rest would take over `affordable` more.
        """
        done, rest = self._panels[: self._n_done], self._panels[self._n_done :]
        diagonal = np.concatenate([panel.diagonal() for panel in rest])
        for factor in (panel[:, -len(diagonal) :] for panel in done):
            diagonal -= np.einsum("ij,ij->j", factor, factor)
        if not diagonal.min() > 0:
            return None
        state = aligned_empty((4, *residuals.shape), residuals.dtype, LINE_BYTES)
        state[:3], state[3], sizes = 0, residuals, np.ones(len(residuals))
        first, n_to_judge = float(np.abs(residuals).max()), max(affordable // 4, _FEWEST_TO_JUDGE)
        n_per_call = min(_ENTRIES_PER_CALL // (self._values.size * len(sizes)) + 1, n_to_judge)
        for count in range(n_per_call, _PATIENCE * affordable, n_per_call):
            self._workers.check()
            matrix = self._values, self._ends, self._n_done, diagonal
            if (worst := _iterate(*matrix, state, sizes, tol, n_per_call)) <= tol:
                return np.asarray(state[0])
            if not math.isfinite(worst):
                break
            is_on_pace = count * math.log(worst / tol) < affordable * math.log(first / worst)
            if count >= n_to_judge and not is_on_pace:
                break
        return None


def _inverse_factor(block: Floats) -> Floats:
    factorise, invert = get_lapack_funcs(("potrf", "trtri"), (block,))
    factor, has_failed = factorise(block)
    if has_failed:
        raise np.linalg.LinAlgError("The matrix is not positive definite.")
    return np.asarray(invert(factor)[0])


@borrowing
@vectorised
def _iterate(
    values: Floats,
    ends: Indices,
    n_done: int,
    diagonal: Floats,
    state: Floats,
    last_sizes: Floats,
    tol: float,
    count: int,
) -> float:
    """Up to `count` iterations. Returns the largest residual, or NaN for an indefinite matrix."""
    found, directions, products, residuals = state[0], state[1], state[2], state[3]
    for iteration in range(count + 1):
        worst = np.int32(0)  # LLVM vectorises the maximum of integers, and not that of floats.
        for side in range(len(found)):
            for k in range(len(diagonal)):
                worst = max(worst, high_bits(np.float32(abs(residuals[side, k]))))
        if reinterpret(worst) <= tol or iteration == count:
            break
        for side in range(len(found)):
            size = _TINY  # A side of zeros is solved from the start.
            for k in range(len(diagonal)):
                size += residuals[side, k] * (residuals[side, k] / diagonal[k])
            kept, last_sizes[side] = found.dtype.type(size / last_sizes[side]), size
            for k in range(len(diagonal)):
                directions[side, k] = residuals[side, k] / diagonal[k] + kept * directions[side, k]
                products[side, k] = 0
        _add_products(values, ends, n_done, directions, products)
        for side in range(len(found)):
            bend = _TINY
            for k in range(len(diagonal)):
                bend += directions[side, k] * products[side, k]
            if not bend > 0:
                return np.nan
            length = found.dtype.type(last_sizes[side] / bend)
            for k in range(len(diagonal)):
                found[side, k] += length * directions[side, k]
                residuals[side, k] -= length * products[side, k]
    return float(reinterpret(worst))


@inner
@borrowing
@fused
def _add_products(values: Floats, ends: Indices, n_done: int, vectors: Floats, out: Floats) -> None:
    """Add each vector's product with A - U'U, on the columns that are not eliminated.

    U is the first `n_done` panels, and A the others. Four rows at a time meet the vector, and then
    add to the product while they are still in the cache.
    """
    size, lanes, end_of_row = vectors.shape[1], LINE_BYTES // values.itemsize, 0
    for place in range(len(ends) - 1):
        first, stop = ends[place] - ends[n_done], ends[place + 1] - ends[n_done]
        for i in range(first, stop, 4):
            width = size - first
            a = end_of_row + width - size  # Where row i would have its column 0.
            b, c, d, end_of_row = a + width, a + 2 * width, a + 3 * width, end_of_row + 4 * width
            for side in range(len(vectors)):
                sum_a = sum_b = sum_c = sum_d = zero_line(values, LINE_BYTES)
                for k in range(max(stop, 0), size, lanes):
                    line = line_at(vectors, side, k, LINE_BYTES)
                    sum_a += line * line_at(values, 0, a + k, LINE_BYTES)
                    sum_b += line * line_at(values, 0, b + k, LINE_BYTES)
                    sum_c += line * line_at(values, 0, c + k, LINE_BYTES)
                    sum_d += line * line_at(values, 0, d + k, LINE_BYTES)
                weights = -sum_of(sum_a), -sum_of(sum_b), -sum_of(sum_c), -sum_of(sum_d)
                if place >= n_done:
                    for k in range(4):
                        out[side, i + k] -= weights[k]
                    own = vectors[side]
                    weights = own[i], own[i + 1], own[i + 2], own[i + 3]
                for k in range(max(first, 0), size, lanes):
                    line = line_at(out, side, k, LINE_BYTES)
                    line += line_at(values, 0, a + k, LINE_BYTES) * weights[0]
                    line += line_at(values, 0, b + k, LINE_BYTES) * weights[1]
                    line += line_at(values, 0, c + k, LINE_BYTES) * weights[2]
                    line += line_at(values, 0, d + k, LINE_BYTES) * weights[3]
                    set_line(out, side, k, line)
