"""A fitted estimator as the document in a model file.

Keys are written out by hand, so that renaming something in the code cannot change the format. Only
a transform's and a kernel's fields are stored under their own names.
"""

from dataclasses import asdict
from typing import Any

import numpy as np
from scipy import sparse

from svmtune.data.layout import Layout
from svmtune.estimators.bare.estimator import Bare
from svmtune.estimators.bare.tuned import BareTuner
from svmtune.estimators.values import to_json
from svmtune.model.archive import Document
from svmtune.model.model import Model
from svmtune.model.output import BestClass, Classes, Indicators, Inliers, Output, Targets, Values
from svmtune.runtime.arrays import Features, Labels
from svmtune.tuning.checkpoint import stated_parameters
from svmtune.tuning.trial import SearchResult

KINDS = (
    *("SVC", "SVR", "NuSVC", "NuSVR", "OneClassSVM"),
    *("MultiLabelSVC", "MultiTargetSVR", "TunedSVC", "TunedSVR"),
)


def describe_model(model: Any, layout: Layout | None) -> Document:
    is_ours = isinstance(model, Bare) and type(model).__module__.startswith("svmtune.")
    if not (is_ours and model._kind in KINDS):
        raise TypeError(f"save takes one of svmtune's {', '.join(KINDS)}; got {type(model)}.")
    model._require_fit()
    svm = model.best_estimator_ if isinstance(model, BareTuner) else model
    if callable(svm.kernel):
        raise ValueError(
            "A model file holds no code, so it cannot hold a kernel function. Use a precomputed "
            "kernel, or pickle the model."
        )
    names, columns = getattr(svm, "feature_names_in_", None), svm._model.columns
    width = svm.n_features_in_ if columns is None else svm._model.n_features
    if layout is not None and layout.n_features != width:
        raise ValueError(f"The layout has {layout.n_features} features, and the model {width}.")
    if columns is not None and layout != svm._model.layout:
        raise ValueError("The model has encoded its table itself, so it takes no other layout.")
    return {
        "estimator": _estimator(svm),
        "layout": None if layout is None else layout.to_json(),
        "features": {
            "count": int(svm.n_features_in_),
            "names": None if names is None else list(names),
            **({} if columns is None else {"columns": dict(columns), "encoded": int(width)}),
        },
        "transforms": [step.stored() for step in svm._model.transforms],
        "machine": _machine(svm._model),
        "output": _output(svm._model.output),
        "training": _training(svm._model) | {"rows": int(svm.shape_fit_[0])},
        **({"compression": asdict(shrunk)} if (shrunk := svm._model.compression) else {}),
        "search": None if svm is model else {"tuner": _estimator(model), **_search(model._result)},
    }


def _estimator(estimator: Any) -> Document:
    params = stated_parameters(estimator)
    # These served one run, and are no part of what was learned.
    stored = {
        name: to_json(value)
        for name, value in params.items()
        if name not in ("callback", "checkpoint", "client")
    }
    return {"kind": estimator._kind, "params": stored}


def _machine(model: Model) -> Document:
    function, kernel = model.function, model.function.kernel
    return {
        "kernel": {"name": kernel.name, "gamma": 1.0, "degree": 3, "coef0": 0.0} | kernel.params,
        "vectors": _matrix(model.support_vectors),
        **({"centres": _matrix(function.vectors)} if model.compression else {}),
        **{
            key: value
            for key in ("effects", "medians")
            if (value := getattr(model, key)) is not None
        },
        "group_sizes": function.group_sizes,
        "coefficients": function.coefficients,
        "intercepts": function.intercepts,
    }


def _output(output: Output) -> Document:
    match output:
        case Values(is_logarithm):
            return {"kind": "exponential" if is_logarithm else "value"}
        case Inliers():
            return {"kind": "inliers"}
        case Indicators(count):
            return {"kind": "indicators", "count": count}
        case Targets(units):
            return {"kind": "targets", "units": units}
        case Classes(labels, weights, calibration, preferences):
            is_by_class = isinstance(output, BestClass)
            sigmoids = calibration and {
                "kind": "softmax" if is_by_class else "pairwise sigmoid",
                "slopes": calibration.slopes,
                "offsets": calibration.offsets,
            }
            return {
                "kind": "best class" if is_by_class else "classes",
                "classes": _labels(labels),
                "class_weight": weights,
                "calibration": sigmoids,
                **({} if preferences is None else {"preferences": preferences}),
            }


def _matrix(X: Features) -> Any:
    return {"data": X.data, "indices": X.indices, "indptr": X.indptr} if sparse.issparse(X) else X


def _labels(labels: Labels) -> Any:
    """An array of objects has no form in .npy but a pickle, so it becomes a list."""
    if labels.dtype != object:
        return labels
    if not all(isinstance(label, str | int | float | np.generic) for label in labels):
        raise TypeError(f"Only labels that are text or numbers can be saved; got {labels[0]!r}.")
    return to_json(labels)


def _training(model: Model) -> Document:
    report = model.report
    return {
        "support": model.support,
        "status": report.status.value,
        "met_negative_curvature": bool(report.met_negative_curvature),
        "steps": report.steps,
        "kkt_gaps": report.kkt_gaps,
        "margins": report.margins,
        "primal_objectives": report.primal_objectives,
        "dual_objectives": report.dual_objectives,
    }


def _search(result: SearchResult) -> Document:
    return {
        "best_index": result.best_index,
        "stop_reason": result.stop_reason,
        "metric": result.metric,
        "baseline": to_json(result.baseline),
        "diagnostics": [
            {"code": note.code, "message": note.message} for note in result.diagnostics
        ],
        "seconds": result.seconds,
        "effort": result.effort,
        "gain": to_json(result.gain),
        "trials": [
            {"params": to_json(trial.params), **trial.findings()} for trial in result.trials
        ],
    }
