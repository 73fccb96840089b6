"""The little of scikit-learn's protocol that the estimators themselves rely on."""

import inspect
from typing import Any, ClassVar, Self


class Bare:
    """Its rows come from `read_data`, and so have been checked."""

    _TASK: ClassVar[str]
    """One of "classification", "regression" and "outliers"."""

    n_features_in_: int

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def set_params(self, **params: Any) -> Self:
        vars(self).update(params)
        return self

    @property
    def _kind(self) -> str:
        """Its name in model files and checkpoints."""
        return type(self).__name__.removeprefix("Bare")

    def _checked_training(self, X: Any, y: Any, **rules: Any) -> tuple[Any, Any]:
        self.n_features_in_ = X.shape[1]
        return X, y

    def _checked_queries(self, X: Any, **rules: Any) -> Any:
        return X

    def _require_fit(self) -> None:
        """The command line asks nothing of an estimator before it is fitted."""
