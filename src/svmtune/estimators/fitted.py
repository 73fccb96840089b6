"""What the exporters ask of an estimator, and what skl2onnx does."""

from typing import Any

from sklearn.utils.validation import check_is_fitted

from svmtune.runtime.arrays import deferred

_pipelines = deferred("svmtune.export.onnx")


def fitted_svm(model: Any, user: str) -> Any:
    """The estimator that holds the `Model`: this one, or a tuner's best."""
    if hasattr(model, "fit"):
        check_is_fitted(model)
    svm = getattr(model, "best_estimator_", model)
    if not hasattr(svm, "_model"):
        raise TypeError(f"{user} takes one of svmtune's SVMs or tuners; got {type(svm).__name__}.")
    return svm


class ConvertsToOnnx:
    """skl2onnx looks for these methods on an estimator that it does not know."""

    def onnx_shape_calculator(self) -> Any:
        return _pipelines.set_shapes

    def onnx_converter(self) -> Any:
        return _pipelines.convert
