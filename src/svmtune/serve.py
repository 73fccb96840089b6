"""Predicting from a model file with NumPy alone, so that the first answer comes at once.

The answers are those of the estimator that `svmtune.load` gives, which is faster on many rows.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from svmtune.data.inputs import by_name, column_names, encoded_for, with_gaps_filled
from svmtune.data.layout import TableLayout
from svmtune.data.source import FilePath, access_error, printable_name
from svmtune.data.table import Origin, plain_table
from svmtune.model.archive import SIGNATURE, Document, opened
from svmtune.model.model import Model
from svmtune.model.output import Classes, Targets, Values
from svmtune.model.reading import read_model
from svmtune.runtime.arrays import (
    Features,
    Floats,
    Labels,
    as_dense,
    has_no_rows,
    is_sparse,
    sparse,
)

__all__ = ["load"]


_VALUES_PER_CHUNK = 2**18


def load(path: FilePath) -> "Predictor":
    """Open a file that `svmtune.save` or the command line wrote."""
    name = printable_name(path)
    try:
        content = Path(path).read_bytes()
    except OSError as error:
        raise access_error(error, "read", name) from None
    if not content.startswith(SIGNATURE):
        raise ValueError(
            f"{name} is not a model file written by svmtune. For a model of svm-train, use "
            "svmtune.load, and then svmtune.save."
        )
    return opened(content, name, Predictor)


class Predictor:
    """Its rows are an array, a sparse matrix, a frame, a dict of columns or a list of dicts."""

    def __init__(self, document: Document) -> None:
        self._model = model = read_model(document, prefers_dense=True)
        self._takes_any_width = bool(document.get("takes_any_width"))
        self._breaks_ties = document["estimator"]["params"].get("break_ties") is True
        self.n_features_in_ = int(document["features"]["count"])
        self._width = int(document["features"].get("encoded", self.n_features_in_))
        if (names := document["features"]["names"]) is not None:
            self.feature_names_in_ = np.array(names, dtype=object)
        if model.layout is not None:
            self.layout_ = model.layout
        if isinstance(model.output, Classes):
            self.classes_ = model.output.labels

    def predict(self, rows: Any) -> Labels:
        """A label or a value for each row."""
        output = self._model.output
        if isinstance(output, Classes):
            return self._each(
                rows, lambda found: output.predict(found, break_ties=self._breaks_ties)
            )
        return self._each(rows, output.predict)

    def decision_function(self, rows: Any) -> Floats:
        """One value for each row or, with more than two classes, one for each class."""
        if isinstance(output := self._model.output, Values | Targets):
            raise ValueError("A regression model has no decision values.")
        if isinstance(output, Classes):
            return self._each(rows, output.scores)
        return self._each(rows, lambda found: found[:, 0] if found.shape[1] == 1 else found)

    def predict_proba(self, rows: Any) -> Floats:
        """The probability of each class in `classes_`, for each row."""
        if not (calibration := getattr(self._model.output, "calibration", None)):
            raise ValueError("This model has no probabilities. Fit it with probability=True.")
        n_classes = len(self.classes_)
        return np.exp(
            self._each(rows, lambda found: calibration.log_probabilities(found, n_classes))
        )

    def _each(self, rows: Any, finish: Callable[[Floats], Labels]) -> Labels:
        if all(map(has_no_rows, rows.values() if isinstance(rows, Mapping) else [rows])):
            return finish(self._model.no_decisions())
        X, model = self._features(rows), self._model
        if X.shape[1] != self._width:
            model = self._widened(X.shape[1])
        size = max(_VALUES_PER_CHUNK // max(len(model.support), X.shape[1]), 1)
        chunks = (X[first : first + size] for first in range(0, X.shape[0], size))
        if is_sparse(model.function.vectors):  # Too large to be dense.
            return np.concatenate(
                [finish(model.decide(sparse.csr_matrix(chunk))) for chunk in chunks]
            )
        return np.concatenate([finish(model.decide(as_dense(chunk))) for chunk in chunks])

    def _features(self, rows: Any) -> Features:
        if isinstance(rows, list) and rows and isinstance(rows[0], Mapping):
            names = dict.fromkeys(name for row in rows for name in row)
            rows = {name: [row.get(name) for row in rows] for name in names}
        if isinstance(rows, Mapping):
            rows = plain_table(list(map(str, rows)), list(rows.values()), Origin("X"))
        layout = self._model.layout
        if isinstance(layout, TableLayout) and (encoded := encoded_for(layout, rows)) is not None:
            return encoded
        if any(isinstance(name, str) for name in column_names(rows)):
            rows = by_name(rows, getattr(self, "feature_names_in_", column_names(rows)))
        X = rows.tocsr().astype(np.float64) if is_sparse(rows) else np.asarray(rows, np.float64)
        if X.ndim != 2:
            raise ValueError(f"The rows must form a matrix; got the shape {X.shape}.")
        if not is_sparse(X) and X.shape[1] == self._model.n_features and np.isnan(X).any():
            X = with_gaps_filled(X, self._model.typical_rows)
        if not np.isfinite(X.data if is_sparse(X) else X).all():
            raise ValueError("The rows contain infinity or NaN.")
        return X

    def _widened(self, width: int) -> Model:
        """A model of LIBSVM's shows only the features in its vectors, which are 0 in others."""
        if not self._takes_any_width or width < self._width:
            raise ValueError(f"X has {width:,} features, and the model {self._width:,}.")
        function = self._model.function
        vectors = np.pad(as_dense(function.vectors), [(0, 0), (0, width - self._width)])
        return replace(self._model, function=replace(function, vectors=vectors))
