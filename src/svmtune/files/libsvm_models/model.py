"""What a LIBSVM model file holds, in LIBSVM's own conventions."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np
from scipy.sparse import csr_matrix

from svmtune.arrays import Floats, Indices
from svmtune.estimators.nu import NuSVC, NuSVR, OneClassSVM
from svmtune.estimators.svc import SVC
from svmtune.estimators.svr import SVR
from svmtune.kernels.kernel import Kernel

SVM_TYPES = {
    "c_svc": SVC,
    "nu_svc": NuSVC,
    "one_class": OneClassSVM,
    "epsilon_svr": SVR,
    "nu_svr": NuSVR,
}
"""What trains each of LIBSVM's types, in the order of svm-train's `-s`."""

KERNEL_TYPES = {
    "linear": "linear",
    "poly": "polynomial",
    "rbf": "rbf",
    "sigmoid": "sigmoid",
    "precomputed": "precomputed",
}
"""From our names to LIBSVM's, in the order of svm-train's `-t`."""

LABEL_RANGE = range(-(2**31), 2**31)


@dataclass(frozen=True)
class LibsvmModel:
    """Decision values `sum(coefficient * k(vector, row)) - rho`.

    The layout is `DecisionFunction`'s, but here a positive decision favours the pair's first label.
    """

    svm_type: str
    kernel: Kernel
    labels: tuple[int, ...]
    """Empty unless it is a classifier."""
    group_sizes: Indices
    vectors: csr_matrix
    """Column j holds index j. With a precomputed kernel, index 0 holds the row's serial number."""
    coefficients: Floats
    rho: Floats
    prob_a: Floats | None = None
    """A pair's log-odds for its second label are `prob_a * decision + prob_b`.

    For a regression, this is the scale of the errors' Laplace distribution.
    """
    prob_b: Floats | None = None

    @property
    def is_regression(self) -> bool:
        return self.svm_type.endswith("svr")

    @property
    def groups(self) -> list[slice]:
        """The vectors of each label."""
        return [slice(*run) for run in pairwise([0, *np.cumsum(self.group_sizes)])]

    def coefficient_sums(self) -> Floats:
        """One for each pair. They should be zero but for one class, yet a file may be rounded."""
        by_group = np.array([self.coefficients[:, group].sum(axis=1) for group in self.groups])
        if not self.labels:
            return np.asarray(by_group[0])
        first, second = np.triu_indices(len(self.labels), 1)
        return np.asarray(by_group[first, second - 1] + by_group[second, first])

    def swapped(self) -> Self:
        """The same model of two classes, with its labels the other way round."""
        order = np.roll(np.arange(self.vectors.shape[0]), self.group_sizes[1])
        return replace(
            self,
            labels=self.labels[::-1],
            group_sizes=self.group_sizes[::-1].copy(),
            vectors=self.vectors[order],
            coefficients=-self.coefficients[:, order],
            rho=-self.rho,
            prob_b=None if self.prob_b is None else -self.prob_b,
        )


def renumbered(rows: csr_matrix, shift: int) -> csr_matrix:
    """The rows with each entry moved by `shift` columns, which must leave none before column 0."""
    shape = rows.shape[0], max(rows.shape[1] + shift, 1)
    return csr_matrix((rows.data, rows.indices + shift, rows.indptr), shape)
