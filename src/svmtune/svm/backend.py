"""A way to solve SVMs: what a `Trainer` may ask of one."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from svmtune.arrays import Floats, Indices
from svmtune.clock import working_clock
from svmtune.solver.problem import Expansion
from svmtune.solver.status import Status
from svmtune.svm.data import Data, Split
from svmtune.svm.function import DecisionFunction
from svmtune.svm.model import SolveReport
from svmtune.svm.params import Params
from svmtune.workers import Resources

WarmStart = list[Expansion]
"""For each pair of classes, coefficients near its solution, by their rows in the user's arrays."""


class SolveFailed(ValueError):
    """These parameters give no model. A search goes on without them."""


@dataclass(frozen=True)
class Fold:
    """What a model that was trained on a split's training rows makes of its test rows."""

    decisions: Floats
    """Of shape (test rows, pairs), or as the task has `condensed` them."""
    sv_rate: float
    status: Status
    seconds: float = 0.0


@dataclass
class Backend(ABC):
    """Bound to rows that are already transformed, so it may keep anything between calls.

    The parameters that it gets are `settled`.
    """

    data: Data
    resources: Resources

    @abstractmethod
    def fit(
        self, params: Params, start: WarmStart | None
    ) -> tuple[DecisionFunction, Indices, SolveReport]:
        """On all rows: the function, the row that each of its vectors is, and how it went."""

    def cross_predict(self, params: Params) -> list[Fold]:
        """One for each of the data's splits. By default each is a `fit` of its own."""
        return [self._refitted(split, params) for split in self.data.splits]

    @abstractmethod
    def cost(self, n_rows: int, sv_rate: float, seconds: float) -> float:
        """The seconds of a `fit`, given one fold's figures on a subsample of `n_rows`.

        It is asked of a backend on the raw rows, so only their number and width may count.
        """

    def warm_start(self, params: Params) -> WarmStart | None:
        """What its cross-validations can contribute to a `fit` on these rows or on more."""
        return None

    def _refitted(self, split: Split, params: Params) -> Fold:
        began, data, workers = working_clock(), self.data, self.resources.workers
        backend = type(self)(replace(data, splits=()).take(split.train), self.resources)
        function, support, report = backend.fit(params, None)
        X, tested = data.X[split.test], data.task.take(split.test)
        if data.is_precomputed:
            X = X[:, split.train[support]]

        def decide(rows: slice) -> Floats:
            workers.check()
            return tested.take(rows).condensed(function.decide(X[rows], workers))

        decisions = np.concatenate(
            workers.map(decide, list(function.chunks(X, self.resources.memory)))
        )
        sv_rate = len(support) / len(split.train)
        return Fold(decisions, sv_rate, report.status, working_clock() - began)
