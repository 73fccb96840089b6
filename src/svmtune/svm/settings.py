"""The parameters that define one SVM."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from svmtune.arrays import Features
from svmtune.kernels.catalogue import kernel_of
from svmtune.kernels.kernel import Kernel

ClassWeight: TypeAlias = Mapping[Any, float] | str | None


@dataclass(frozen=True)
class Settings:
    kernel: Kernel
    C: float
    class_weight: ClassWeight = None
    epsilon: float = 0.0

    @classmethod
    def of(cls, params: Mapping[str, Any], scaled: Features) -> "Settings":
        """From an estimator's parameters. The features settle a gamma of "scale" or "auto"."""
        if (
            isinstance(rule := params.get("gamma"), str)
            and "gamma" in kernel_of(params["kernel"]).parameters()
        ):
            spread = 1.0 if rule == "auto" else _variance(scaled)
            params = {**params, "gamma": 1 / (scaled.shape[1] * spread) if spread > 1e-300 else 1.0}
        kernel = kernel_of(params["kernel"], params)
        return cls(
            kernel, float(params["C"]), params.get("class_weight"), float(params.get("epsilon", 0))
        )


def _variance(X: Features) -> float:
    """Of all entries together."""
    with np.errstate(over="ignore"):
        if not sparse.issparse(X):
            return float(X.var())
        entries = X.shape[0] * X.shape[1]
        mean = X.data.sum() / entries
        return float((((X.data - mean) ** 2).sum() + (entries - X.nnz) * mean**2) / entries)
