"""Cholesky's factorisation by panels, for the least-squares SVM.

LAPACK's own would need the whole square in memory, hold the GIL, use one thread and ignore Ctrl-C.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.linalg import get_lapack_funcs

from svmtune.runtime.arrays import Floats, even_slices
from svmtune.runtime.threads import Workers

_NARROWEST, _WIDEST, _PANELS = 128, 512, 16


def panels_of(size: int) -> list[slice]:
    return even_slices(size, min(max(size // _PANELS, _NARROWEST), _WIDEST))


class Cholesky:
    """`make(rows)` gives those rows of a symmetric matrix, from the diagonal to the last column.

    Each such panel is overwritten by the upper factor's, with its diagonal block inverted.
    """

    def __init__(self, size: int, make: Callable[[slice], Floats], workers: Workers) -> None:
        self._runs, self._workers = panels_of(size), workers
        self._panels = workers.map(make, self._runs)
        for place, panel in enumerate(self._panels):
            block, rest = panel[:, : len(panel)], panel[:, len(panel) :]
            block[:] = _inverse_factor(block)
            rest[:] = block.T @ rest
            workers.map(partial(self._eliminate, place), range(place + 1, len(self._runs)))

    def solve(self, right_sides: Floats) -> Floats:
        """For an array of shape (size, sides)."""
        found = right_sides.astype(self._panels[0].dtype)
        for run, panel in zip(self._runs, self._panels, strict=True):
            found[run] = panel[:, : len(panel)].T @ found[run]
            found[run.stop :] -= panel[:, len(panel) :].T @ found[run]
        for run, panel in zip(self._runs[::-1], self._panels[::-1], strict=True):
            known = panel[:, len(panel) :] @ found[run.stop :]
            found[run] = panel[:, : len(panel)] @ (found[run] - known)
        return found.astype(np.float64)

    def _eliminate(self, done: int, later: int) -> None:
        self._workers.check()
        panel = self._panels[later]
        factor = self._panels[done][:, -panel.shape[1] :]
        panel -= factor[:, : len(panel)].T @ factor


def _inverse_factor(block: Floats) -> Floats:
    factorise, invert = get_lapack_funcs(("potrf", "trtri"), (block,))
    factor, has_failed = factorise(block)
    if has_failed:
        raise np.linalg.LinAlgError("The matrix is not positive definite.")
    return np.asarray(invert(factor)[0])
