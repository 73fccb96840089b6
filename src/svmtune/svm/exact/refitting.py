"""Cross-validation by one exact fit for each fold."""

import time

from svmtune.svm.backend import Fold
from svmtune.svm.data import Split
from svmtune.svm.exact.backend import ExactBackend
from svmtune.svm.exact.fit import fit_exactly
from svmtune.svm.params import Params


class RefittingBackend(ExactBackend):
    """For problems with a `total`, which suit neither a shared matrix nor a rescaled start.

    That matrix is centred and in float32, and rescaling a solution changes its sum.
    """

    def cross_predict(self, params: Params) -> list[Fold]:
        return [self._fold(params, split) for split in self.data.splits]

    def _fold(self, params: Params, split: Split) -> Fold:
        began, data = time.perf_counter(), self.data
        function, support, report = fit_exactly(
            data.take(split.train), params, self.resources, None, lambda: False
        )
        rows = data.X[split.test]
        if data.is_precomputed:
            rows = rows[:, split.train[support]]
        decisions = function.decide(rows, self.resources.workers)
        sv_rate = len(support) / len(split.train)
        return Fold(decisions, sv_rate, report.status, time.perf_counter() - began)
