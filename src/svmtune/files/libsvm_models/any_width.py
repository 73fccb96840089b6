"""Estimators for models whose file does not say how many features there were.

A LIBSVM model shows only the features that its support vectors use. Any other feature of a row
still counts in a Gaussian distance, so these estimators take rows of any greater width, and their
layout lets every index of a data file through.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.utils.validation import check_array

from svmtune import limits
from svmtune.arrays import Floats, Indices, Labels, has_no_rows
from svmtune.estimators.inputs import canonical
from svmtune.estimators.nu import OneClassSVM
from svmtune.estimators.svc import SVC
from svmtune.estimators.svm import BaseSVM
from svmtune.estimators.svr import SVR
from svmtune.features.used_columns import UsedColumns
from svmtune.files.layout import LibsvmLayout
from svmtune.svm.function import DecisionFunction
from svmtune.workers import Workers

Estimator = TypeVar("Estimator", bound=BaseSVM)


class AnyWidth(BaseSVM):
    _TAKES_ANY_WIDTH = True
    _used_columns: Indices
    _folded_function: DecisionFunction

    @property
    def _is_imported(self) -> bool:
        """A new fit forgets the layout, and gives a model of the ordinary kind."""
        return hasattr(self, "layout_")

    def _plain_copy(self) -> BaseSVM:
        return of_fixed_width(self)

    def _from_decisions(self, X: Any, finish: Callable[[Floats], Labels]) -> Labels:
        if not self._is_imported or has_no_rows(X):
            return super()._from_decisions(X, finish)
        rows = canonical(csr_matrix(check_array(X, accept_sparse="csr", input_name="X")))
        if rows.shape[1] < self.n_features_in_:
            raise ValueError(
                f"X has {rows.shape[1]:,} features, but this model's support vectors have "
                f"{self.n_features_in_:,}."
            )
        twin, model = _plain(self), self._model
        if model.function.kernel.is_precomputed:
            rows = rows[:, model.support].toarray()
            return finish(model.function.decide(rows, Workers()))
        twin._model = replace(model, function=self._folded_function)
        twin.n_features_in_ = len(self._used_columns) + 1
        return twin._from_decisions(_folded(rows, self._used_columns), finish)


class ImportedSVC(AnyWidth, SVC):
    """An `SVC` that was read from a LIBSVM model."""


class ImportedSVR(AnyWidth, SVR):
    """An `SVR` that was read from a LIBSVM model."""


class ImportedOneClassSVM(AnyWidth, OneClassSVM):
    """A `OneClassSVM` that was read from a LIBSVM model."""


_IMPORTED: dict[type[BaseSVM], type[AnyWidth]] = {
    SVC: ImportedSVC,
    SVR: ImportedSVR,
    OneClassSVM: ImportedOneClassSVM,
}


def of_any_width(svm: BaseSVM) -> AnyWidth:
    """From an estimator that has no scaling, and the layout of a LIBSVM file."""
    model = svm._model
    if model.transforms or not isinstance(svm.layout_, LibsvmLayout):
        raise ValueError("only a model that came from LIBSVM takes rows of any width")
    opened = _recast(svm, _IMPORTED[type(svm)])
    widest = limits.MAX_FEATURE_INDEX + 1 - svm.layout_.first_index
    opened._model = replace(model, layout=replace(model.layout, n_features=widest))
    if model.function.kernel.is_precomputed:
        return opened
    vectors = csr_matrix(model.function.vectors)
    opened._used_columns = np.unique(vectors.indices)
    opened._folded_function = replace(
        model.function, vectors=_folded(vectors, opened._used_columns)
    )
    return opened


def of_fixed_width(svm: AnyWidth) -> BaseSVM:
    """The inverse of `of_any_width`."""
    plain = _plain(svm)
    if svm._is_imported:
        layout = replace(svm.layout_, n_features=svm.n_features_in_)
        plain._model = replace(svm._model, layout=layout)
    return plain


def _plain(svm: AnyWidth) -> BaseSVM:
    return _recast(svm, next(kind for kind in _IMPORTED if isinstance(svm, kind)))


def _recast(svm: BaseSVM, kind: type[Estimator]) -> Estimator:
    twin = kind()
    twin.__dict__ = dict(vars(svm))
    return twin


def _folded(rows: csr_matrix, used: Indices) -> csr_matrix:
    return UsedColumns(used, rows.shape[1], 2).apply(rows)
