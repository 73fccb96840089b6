"""Predicting from a model file with NumPy alone, so that the first answer comes at once.

The answers are those of the estimator that `svmtune.load` gives, which is faster on many rows.
"""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from svmtune.data.source import FilePath, access_error, printable_name
from svmtune.model.file import SIGNATURE, opened, read_model
from svmtune.model.model import Model
from svmtune.runtime.arrays import Floats, Labels, Mask

__all__ = ["load"]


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
    return Predictor(opened(content, name, partial(read_model, prefers_dense=True)))


class Predictor:
    """A model with an estimator's attributes, so that it also serves as `read_data`'s `like`.

    Its rows are an array, a sparse matrix, a frame, a dict of columns or a list of dicts.
    """

    def __init__(self, model: Model) -> None:
        self.model, self.n_features_in_ = model, model.n_inputs
        if model.names is not None:
            self.feature_names_in_ = np.array(model.names, dtype=object)
        if model.layout is not None:
            self.layout_ = model.layout
        if model.classes is not None:
            self.classes_ = model.classes

    def predict(self, rows: Any) -> Labels:
        """A label or a value for each row."""
        return self.model.predict(rows)

    def decision_function(self, rows: Any) -> Floats:
        """One value for each row or, with more than two classes, one for each class."""
        return self.model.decision_function(rows)

    def predict_proba(self, rows: Any) -> Floats:
        """The probability of each class in `classes_`, for each row."""
        return np.asarray(np.exp(self.model.log_probabilities(rows)))

    def predict_interval(self, rows: Any, coverage: float = 0.9) -> Floats:
        """A tuned regression's low and high end for each row, of shape (rows, 2)."""
        return self.model.predict_interval(rows, coverage=coverage)

    def predict_set(self, rows: Any, coverage: float = 0.9) -> Mask:
        """For a tuned classifier, whether each of `classes_` is in each row's set."""
        return self.model.predict_set(rows, coverage=coverage)
