"""Sharing a time budget between the search and the final fit."""

import math
import time

import numpy as np

from svmtune.arrays import Features
from svmtune.kernels.catalogue import Gaussian
from svmtune.kernels.points import Frame
from svmtune.kernels.streamed import kernel_product
from svmtune.tuning.trial import Trial
from svmtune.workers import Workers

_TIMED_ROWS = 256
# A final fit computes each support vector's kernel row about this many times.
_PASSES = 4
# The search notices its deadline a little late, and then has to choose and diagnose.
_SPARE_SHARE = 0.05


class TimeBudget:
    """The clock starts when it is made."""

    def __init__(self, seconds: float | None) -> None:
        self.seconds = seconds or math.inf
        self.began = time.monotonic()
        self.deadline = self.began + self.seconds
        self.search_deadline = self.deadline
        self._seconds_an_entry: float | None = None

    def reserve_for(self, best: Trial, X: Features, n_threads: int) -> None:
        """End the search early enough to fit `best` on all of X, but leave it half of the time."""
        if self.seconds == math.inf:
            return
        if self._seconds_an_entry is None:
            self._seconds_an_entry = _time_an_entry(X)
        n_rows = X.shape[0]
        kernel = _PASSES * best.sv_rate * n_rows**2 * self._seconds_an_entry / n_threads
        solving = 2 * float(best.fit_seconds.max()) * (n_rows / best.n_rows) ** 2
        reserve = kernel + solving + _SPARE_SHARE * self.seconds
        self.search_deadline = self.deadline - min(reserve, self.seconds / 2)


def _time_an_entry(X: Features) -> float:
    rows = X[:: max(X.shape[0] // _TIMED_ROWS, 1)]
    points, seconds = Frame.around(rows, centred=False).place(rows), []
    for _ in range(2):  # The first call may have to load compiled code.
        began = time.perf_counter()
        with np.errstate(all="ignore"):
            kernel_product(Gaussian(gamma=0.0), points, points, np.ones(len(points)), Workers())
        seconds.append(time.perf_counter() - began)
    return min(seconds) / len(points) ** 2
