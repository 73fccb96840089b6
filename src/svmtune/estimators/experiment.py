"""An estimator and the user's own arrays, split up as they were given: frames stay frames."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import _safe_indexing, get_tags

from svmtune.estimators.direct.metadata import Metadata, Scorers
from svmtune.runtime.arrays import Indices
from svmtune.training.data import Split
from svmtune.tuning.scoring import one_number


@dataclass(frozen=True)
class Experiment:
    """Nothing is converted, as only the estimator knows how."""

    estimator: Any
    X: Any
    y: Any
    scorers: Scorers
    """The first is the one that steers."""
    metadata: Metadata

    def __len__(self) -> int:
        return _length(self.X)

    def candidate(self, params: Mapping[str, Any]) -> Any:
        # A value may itself be an estimator, which must not be fitted in the user's hands.
        return clone(self.estimator).set_params(**clone(dict(params), safe=False))

    def arrays(self, model: Any, rows: Indices, train: Indices) -> tuple[Any, ...]:
        """X and any y. A precomputed kernel's columns follow the rows in `train`."""
        X = _safe_indexing(self.X, rows)
        if get_tags(model).input_tags.pairwise:
            if np.shape(self.X) != (len(self), len(self)):
                raise ValueError(
                    f"A precomputed matrix must be square; got the shape {np.shape(self.X)}."
                )
            X = _safe_indexing(np.asarray(X) if isinstance(X, list) else X, train, axis=1)
        return (X,) if self.y is None else (X, _safe_indexing(self.y, rows))

    def cut(self, arguments: Mapping[str, Any], rows: Indices) -> dict[str, Any]:
        """Keyword arguments, with those that have an entry for each row cut down to `rows`."""
        return {
            name: _safe_indexing(value, rows) if self._is_by_row(value) else value
            for name, value in arguments.items()
        }

    def fit(self, model: Any, rows: Indices) -> Any:
        model.fit(*self.arrays(model, rows, rows), **self.cut(self.metadata.fit, rows))
        return model

    def fit_and_score(self, name: str, params: Mapping[str, Any], split: Split) -> float:
        return self.score(name, self.fit(self.candidate(params), split.train), split)

    def score(self, name: str, model: Any, split: Split) -> float:
        arguments = self.cut(self.metadata.score[name], split.test)
        arrays = self.arrays(model, split.test, split.train)
        return one_number(self.scorers[name](model, *arrays, **arguments))

    def _is_by_row(self, value: Any) -> bool:
        is_array = isinstance(value, list | tuple) or bool(getattr(value, "shape", ()))
        return is_array and _length(value) == len(self)


def _length(array: Any) -> int:
    """A sparse matrix has no `len`."""
    return int(array.shape[0]) if hasattr(array, "shape") else len(array)
