"""The parameters that define one SVM."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from svmtune.model.kernels import Kernel, KernelChoice, kernel_of
from svmtune.model.transforms import Transform
from svmtune.model.transforms.ranks import Embedding, Ranks
from svmtune.model.transforms.scaling import Fences, Scaling, Weights
from svmtune.runtime.arrays import Features

SCALES = ("auto", "standard", "range", "quantile")

CHOICES = {
    "least_squares": "least squares",
    "multi_class": "each class against the rest",
    "bounded": "the target's bounds",
    "positive": "positive predictions",
    "trend": "a straight trend",
    "sharpness": "weighted features",
    "log_target": "the target's logarithm",
    "class_weight": "weighted classes",
    "threshold": "a moved threshold",
}
"""What a race may change in a plain SVM, besides its kernel, scale and solver, with words for it.

Each is a field of `Params`, whose default is the plain SVM's value.
"""

TARGET_FLAGS = ("log_target", "bounded", "positive", "trend")
"""The parameters that say how a regression treats its one target."""

Recipe = tuple[tuple[type[Transform], Any], ...]
"""Transforms that are not fitted yet, each with its setting. Those that use labels come last."""

ClassWeight: TypeAlias = Mapping[Any, float] | str | None

Point = dict[str, Any]
"""Values for some of the parameters, such as a search tries."""

# By solver. The learned kernel's weights are finer if they are learned on more rows.
_MOST_ROWS_FOR_METRIC = {"exact": 4000, "low-rank": 64_000}


@dataclass(frozen=True)
class Params:
    """Each means what it does in `SVC`, `SVR` or `NuSVC`."""

    kernel: KernelChoice = "rbf"
    C: float = 1.0
    gamma: Any = "scale"
    degree: int = 3
    coef0: float = 0.0
    epsilon: float = 0.0
    nu: float = 0.5
    least_squares: bool = False
    log_target: bool = False
    bounded: bool = False
    positive: bool = False
    trend: bool = False
    class_weight: ClassWeight = None
    scale: str | None = None
    sharpness: float = 0.0
    probability: bool = False
    threshold: float = 0.0
    tol: float = 1e-3
    max_iter: int = -1
    multi_class: str = "ovo"
    solver: str = "exact"

    def at(self, point: Mapping[str, Any]) -> "Params":
        return replace(self, **point)

    @property
    def backend(self) -> tuple[str, bool]:
        return self.solver, self.least_squares

    @cached_property
    def recipe(self) -> Recipe:
        """The transforms that these parameters call for."""
        steps: list[tuple[type[Transform], Any]] = []
        if self.scale == "quantile":
            steps.append((Ranks, None))
        if self.scale == "auto":
            steps.append((Fences, None))
        if self.scale or self.sharpness:  # In a model file, weights always follow a scaling.
            steps.append((Scaling, "auto" if self.scale == "quantile" else self.scale))
        if self.sharpness:
            steps.append((Weights, self.sharpness))
        if kernel_of(self.kernel).is_learned:
            steps.append((Embedding, _MOST_ROWS_FOR_METRIC[self.solver]))
        return tuple(steps)

    @property
    def uses_labels(self) -> bool:
        """Whether a transform uses labels, so that each fold has features of its own."""
        return any(kind.uses_labels for kind, _ in self.recipe)

    @cached_property
    def formula(self) -> Kernel:
        """The kernel with its parameters. Its gamma must be a number."""
        return kernel_of(self.kernel, vars(self))

    def with_numeric_gamma(self, X: Features, width: int) -> "Params":
        """With plain floats, and with a gamma of "scale" or "auto" worked out on transformed X.

        `width` also counts the columns of zeros that were left out of X.
        """
        gamma, kernel = self.gamma, kernel_of(self.kernel)
        if isinstance(gamma, str) and kernel.is_learned:
            gamma = 1.0  # Its weights have set the scale.
        elif isinstance(gamma, str) and "gamma" in kernel.parameters():
            spread = 1.0 if gamma == "auto" else _variance(X, width)
            gamma = 1 / (width * spread) if spread > 1e-300 else 1.0
        return replace(self, gamma=gamma, C=float(self.C), epsilon=float(self.epsilon))


def choices_in(point: Mapping[str, object]) -> list[str]:
    """The names of the `CHOICES` that a point sets to something other than their defaults."""
    return [name for name in CHOICES if name in point and point[name] != getattr(Params, name)]


def _variance(X: Features, width: int) -> float:
    """The variance of all entries together."""
    with np.errstate(over="ignore"):
        if not sparse.issparse(X):
            return float(X.var())
        entries = X.shape[0] * width
        mean = X.data.sum() / entries
        return float((((X.data - mean) ** 2).sum() + (entries - X.nnz) * mean**2) / entries)
