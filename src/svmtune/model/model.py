"""A fitted SVM: all that predicting, saving and exporting need to know of it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import numpy as np

from svmtune.model.function import DecisionFunction, Evaluator
from svmtune.model.output import Classes, Output
from svmtune.model.transforms import Plane, Transform, transformed
from svmtune.runtime.arrays import Features, Floats, Indices


class Status(StrEnum):
    """How a solve ended, from best to worst."""

    SOLVED = "solved"
    PRECISION_LIMIT = "precision limit"
    WORK_LIMIT = "work limit"
    TIME_LIMIT = "time limit"  # Only in the model files of earlier releases.
    UNBOUNDED = "unbounded"

    @classmethod
    def worst(cls, statuses: list[Status]) -> Status:
        return max(statuses, key=list(cls).index)


@dataclass(frozen=True)
class SolveReport:
    """The worst status, and the other figures once for each pair of classes."""

    status: Status
    met_negative_curvature: bool
    steps: Indices
    kkt_gaps: Floats
    margins: Floats
    primal_objectives: Floats
    dual_objectives: Floats


@dataclass(frozen=True)
class Size:
    """A compressed model beside its original, on points that it was not fitted to."""

    vectors: int
    agreement: float
    """The share of equal answers or, for a regression, R2 against the original's."""
    loss: float
    """The accuracy or R2 that it is expected to lose."""


@dataclass(frozen=True)
class Compression(Size):
    original_vectors: int
    sizes: tuple[Size, ...]
    """Every size that was tried."""
    score: float | None = None
    original_score: float | None = None
    """On the rows that were given, if they came with their targets."""


@dataclass(frozen=True)
class Model:
    """Raw rows pass through the transforms, then the function, and then the output."""

    transforms: tuple[Transform, ...]
    function: DecisionFunction
    output: Output

    support: Indices
    """The training row that each of the function's vectors came from."""
    support_vectors: Features
    """Those rows, before the transforms."""
    report: SolveReport
    layout: Any = None
    """A `TableLayout`, which is the transform before all others, or a LIBSVM file's layout."""
    columns: Mapping[str, str] | None = None
    """What became of each column, if `fit` itself encoded a table."""
    compression: Compression | None = None
    """If there is one, the function's vectors have moved away from the `support_vectors`."""
    effects: Floats | None = None
    medians: Floats | None = None
    """For each feature, what a compressed model's few vectors could not tell."""

    @property
    def typical_rows(self) -> Features:
        """Their medians fill a gap in a new row."""
        return self.support_vectors if self.medians is None else self.medians[None]

    @property
    def n_features(self) -> int:
        """The width of the rows that `decide` takes, unless the kernel is precomputed."""
        return int(self.support_vectors.shape[1])

    @property
    def n_outputs(self) -> int:
        """Of the labels or the targets that it predicts for each row."""
        return 1 if isinstance(self.output, Classes) else len(self.function.intercepts)

    def decide(self, X: Features, evaluator: Evaluator | None = None) -> Floats:
        """From raw rows, (rows, features), to decision values, (rows, pairs)."""
        if self.function.kernel.is_precomputed:
            X = X.take(self.support, axis=1)
        with np.errstate(over="ignore", invalid="ignore"):
            return self.function.decide(transformed(X, self.transforms), evaluator)

    def no_decisions(self) -> Floats:
        """What `decide` would give for no rows."""
        return np.empty((0, len(self.function.intercepts)))

    def plane(self) -> Plane | None:
        """The decision values as a linear function of the raw features, if they are one."""
        if not (self.function.kernel.is_linear and all(step.is_affine for step in self.transforms)):
            return None
        plane = self.function.weights(), self.function.intercepts
        for transform in reversed(self.transforms):
            plane = transform.plane_before(plane)
        return plane
