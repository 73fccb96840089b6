"""A LIBSVM model as a fitted estimator that gives svm-predict's answers.

A LIBSVM model shows only the features that its support vectors use. Any other feature of a row
still counts in a Gaussian distance, so these estimators take rows of any greater width, and their
layout lets every index of a data file through.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from scipy import sparse
from scipy.sparse import csr_matrix
from sklearn.utils.validation import check_array

from svmtune.data import limits
from svmtune.data.layout import LibsvmLayout
from svmtune.estimators.inputs import canonical
from svmtune.estimators.nu import OneClassSVM
from svmtune.estimators.svc import SVC
from svmtune.estimators.svm import BaseSVM
from svmtune.estimators.svr import SVR
from svmtune.export.libsvm_format import LibsvmModel, renumbered, serial_numbers
from svmtune.model.function import DecisionFunction
from svmtune.model.model import Model, SolveReport, Status
from svmtune.model.output import Calibration, Classes, Inliers, Output, Values
from svmtune.model.transforms.used_columns import UsedColumns
from svmtune.runtime.arrays import Floats, Indices, Labels, has_no_rows
from svmtune.solver.evaluator import CompiledEvaluator

Estimator = TypeVar("Estimator", bound=BaseSVM)

# As a share of a model's own numbers: a few roundings.
_NEGLIGIBLE = 2.0**-46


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
            return finish(model.function.decide(rows, CompiledEvaluator()))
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


def import_model(model: LibsvmModel, first_index: int | None = None) -> AnyWidth:
    """Column 0 of a row is `first_index`: by default 1, unless a vector has a feature there."""
    if first_index is None:
        first_index = 0 if 0 in model.vectors.indices and not model.kernel.is_precomputed else 1
    if model.kernel.is_linear and (model.labels or not (model.coefficients > 0).all()):
        model = _with_zero_sums(model)
    if not model.is_regression:
        model = _with_ties_to_second(model)
    # scikit-learn expects sorted classes, but among more than two the order settles tied votes.
    if len(model.labels) == 2 and model.labels[0] > model.labels[1]:
        model = model.swapped()

    (svm, output), function = _estimator(model), _function(model, first_index)
    svm.set_params(kernel=model.kernel.name, **model.kernel.params)
    support, n_features = np.arange(model.vectors.shape[0]), function.vectors.shape[1]
    if model.kernel.is_precomputed:
        support = serial_numbers(model.vectors).astype(np.intp) - first_index
        n_features = int(support.max(initial=0)) + 1
    svm._model = Model(
        (),
        function,
        output,
        support,
        function.vectors,
        _unknown_solve(len(model.rho)),
        LibsvmLayout(first_index, n_features),
    )
    svm.shape_fit_, svm.n_features_in_ = (max(len(support), 1), n_features), n_features
    return of_any_width(svm)


def _estimator(model: LibsvmModel) -> tuple[BaseSVM, Output]:
    """The file does not give nu, and a nu machine's solution is also an ordinary one's."""
    C = _largest_coefficient(model) or 1.0
    if model.labels:
        classes = _classes(model)
        return SVC(C, probability=bool(classes.calibration)), classes
    return (SVR(C), Values()) if model.is_regression else (OneClassSVM(), Inliers())


def _classes(model: LibsvmModel) -> Classes:
    classes = Classes(np.array(model.labels), np.ones(len(model.labels)))
    if model.prob_a is None or model.prob_b is None:
        return classes
    return replace(classes, calibration=Calibration(-model.prob_a, model.prob_b))


def _function(model: LibsvmModel, first_index: int) -> DecisionFunction:
    constants = model.kernel.offset * model.coefficient_sums() - model.rho
    sign = -1.0 if model.labels else 1.0
    if model.kernel.is_precomputed:
        vectors = np.empty((model.vectors.shape[0], 0))
    else:
        vectors = renumbered(model.vectors, -first_index)
    return DecisionFunction(
        model.kernel, vectors, model.group_sizes, sign * model.coefficients, sign * constants
    )


def _with_zero_sums(model: LibsvmModel) -> LibsvmModel:
    """The same linear model, with coefficients that sum to zero, as a moved origin needs.

    A remainder would tilt the plane, so no intercept can take it. A support vector at the origin
    can, since its kernel values are all zero. Each group gets one.
    """
    sums = model.coefficient_sums()
    if np.abs(sums).max() <= _NEGLIGIBLE * np.abs(model.coefficients).sum(axis=1).max():
        return model
    n_groups, (n_vectors, width) = len(model.group_sizes), model.vectors.shape
    added = np.zeros((len(model.coefficients), n_groups))
    first, second = np.triu_indices(max(n_groups, 2), 1)
    added[second - 1, first] = -sums
    order = np.insert(
        np.arange(n_vectors), np.cumsum(model.group_sizes), n_vectors + np.arange(n_groups)
    )
    return replace(
        model,
        group_sizes=model.group_sizes + 1,
        vectors=sparse.vstack([model.vectors, sparse.csr_matrix((n_groups, width))], "csr")[order],
        coefficients=np.hstack([model.coefficients, added])[:, order],
    )


def _with_ties_to_second(model: LibsvmModel) -> LibsvmModel:
    """LIBSVM gives a decision of exactly zero to the second label, or -1, and we to the other."""
    size: Floats = np.maximum(np.abs(model.rho), _largest_coefficient(model) or 1.0)
    return replace(model, rho=model.rho + _NEGLIGIBLE * size)


def _largest_coefficient(model: LibsvmModel) -> float:
    return float(np.abs(model.coefficients).max(initial=0))


def _unknown_solve(n_pairs: int) -> SolveReport:
    unknown = np.full(n_pairs, math.nan)
    return SolveReport(
        status=Status.SOLVED,
        met_negative_curvature=False,
        steps=np.zeros(n_pairs, np.int64),
        kkt_gaps=unknown,
        margins=unknown,
        primal_objectives=unknown,
        dual_objectives=unknown,
    )
