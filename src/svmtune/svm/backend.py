"""A way to solve SVMs: what a `Trainer` may ask of one."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

from svmtune.arrays import Floats, Indices
from svmtune.solver.problem import Expansion
from svmtune.solver.status import Status
from svmtune.svm.data import Data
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
    """Of shape (test rows, pairs)."""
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
        self, params: Params, start: WarmStart | None, out_of_time: Callable[[], bool]
    ) -> tuple[DecisionFunction, Indices, SolveReport]:
        """On all rows: the function, the row that each of its vectors is, and how it went."""

    @abstractmethod
    def cross_predict(self, params: Params) -> list[Fold]:
        """One for each of the data's splits."""

    @abstractmethod
    def cost(self, n_rows: int, sv_rate: float, seconds: float) -> float:
        """The seconds of a `fit`, given one fold's figures on a subsample of `n_rows`.

        It is asked of a backend on the raw rows, so only their number and width may count.
        """

    def warm_start(self, params: Params, out_of_time: Callable[[], bool]) -> WarmStart | None:
        """What its cross-validations can contribute to a `fit` on these rows or on more."""
        return None
