"""Writing and reading the model file, which holds a `Fitted` record and no code.

docs/model-files.md describes the format. Keys are written out by hand, so that renaming something
in the code cannot change it. Only a transform's and a kernel's fields go by their own names.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from svmtune import __version__
from svmtune.data.source import FilePath, Source, access_error, printable_name
from svmtune.data.writing import write_atomically
from svmtune.export.record import Fitted, NotStored, Searched
from svmtune.model.file import (
    FORMAT,
    SIGNATURE,
    VERSION,
    Document,
    opened,
    read_model,
    require,
    write_archive,
)
from svmtune.model.model import Lazy, Model
from svmtune.model.output import BestClass, Classes, Indicators, Inliers, Output, Targets, Values
from svmtune.runtime.arrays import Features, Labels, is_sparse
from svmtune.runtime.messages import Diagnostic
from svmtune.search import GPS, MADS, Coordinate, Grid, Range
from svmtune.tuning.merit import Parsimony, Psi
from svmtune.tuning.trial import Estimate, SearchResult, Trial

Restored = TypeVar("Restored")

_SETTINGS = {kind.__name__: kind for kind in (Range, Coordinate, GPS, MADS, Grid, Parsimony, Psi)}
_LONGEST_LIST = 10_000
# These served one run, and are no part of what was learned.
_NEVER_STORED = ("callback", "checkpoint", "client", "verbose")


def write_model_file(fitted: Fitted, path: FilePath) -> None:
    """The file replaces `path` only when it is whole."""
    model, search = fitted.model.of_fixed_width(), fitted.search
    if callable(fitted.params.get("kernel")):
        raise ValueError(
            "A model file holds no code, so it cannot hold a kernel function. Use a precomputed "
            "kernel, or pickle the model."
        )
    document = {
        "format": FORMAT,
        "version": VERSION,
        "written_by": __version__,
        "estimator": _estimator(fitted.kind, fitted.params),
        "layout": None if model.layout is None else model.layout.to_json(),
        "features": _features(model),
        "transforms": [step.stored() for step in model.transforms],
        "machine": _machine(model),
        "output": _output(model.output),
        "training": _training(model) | {"rows": int(fitted.n_rows)},
        "search": search and _search(search),
    }
    if model.conformal:
        document["conformal"] = model.conformal.value.stored()
    if model.compression:
        document["compression"] = asdict(model.compression)
    if fitted.model.takes_any_width:
        document["takes_any_width"] = True
    with write_atomically(path) as file:
        write_archive(document, file)


def read_model_file(path: FilePath, restore: Callable[[Fitted], Restored]) -> Restored:
    """What `restore` makes of our own file or of svm-train's. Its errors count as damage too."""
    from svmtune.export.libsvm import import_model  # Only reading needs LIBSVM's parser.
    from svmtune.export.libsvm_format import HEAD_BYTES, is_libsvm_model, read_libsvm_model

    name = printable_name(path)
    try:
        with Path(path).open("rb") as file:
            head = file.read(HEAD_BYTES)
            if not (head.startswith(SIGNATURE) or is_libsvm_model(head)):
                raise ValueError(f"{name} is not a model file written by svmtune or by svm-train.")
            content = head + file.read()
    except OSError as error:
        raise access_error(error, "read", name) from None
    if content.startswith(SIGNATURE):
        return opened(content, name, lambda document: restore(_read_fitted(document)))
    return restore(import_model(read_libsvm_model(Source(name, content))))


def read_fitted(path: FilePath) -> Fitted:
    return read_model_file(path, lambda fitted: fitted)


def _estimator(kind: str, params: Mapping[str, Any]) -> Document:
    stored = {name: _to_json(params[name]) for name in sorted(params) if name not in _NEVER_STORED}
    return {"kind": kind, "params": stored}


def _features(model: Model) -> Document:
    stored: Document = {"count": int(model.n_inputs), "names": model.names and list(model.names)}
    if model.columns is not None:
        stored["columns"] = dict(model.columns)
    if model.columns is not None or model.width != model.n_inputs:  # A `Dataset` lacks the scores.
        stored["encoded"] = int(model.width)
    return stored


def _machine(model: Model) -> Document:
    function, kernel = model.function, model.function.kernel
    optional = {
        "centres": _matrix(function.vectors) if model.compression else None,
        "effects": model.effects,
        "medians": model.medians,
        "trend": model.trend,
    }
    return {
        "kernel": {"name": kernel.name, "gamma": 1.0, "degree": 3, "coef0": 0.0} | kernel.params,
        "vectors": _matrix(model.support_vectors),
        **{key: value for key, value in optional.items() if value is not None},
        "group_sizes": function.group_sizes,
        "coefficients": function.coefficients,
        "intercepts": function.intercepts,
    }


def _matrix(X: Features) -> Any:
    return {"data": X.data, "indices": X.indices, "indptr": X.indptr} if is_sparse(X) else X


def _output(output: Output) -> Document:
    match output:
        case Values(is_logarithm, low, high):
            bounds = {key: at for key, at in (("low", low), ("high", high)) if np.isfinite(at)}
            return {"kind": "exponential" if is_logarithm else "value", **bounds}
        case Inliers():
            return {"kind": "inliers"}
        case Indicators(count, by_label, preferences):
            stored: Document = {"kind": "indicators", "count": count}
            if by_label:
                slopes, offsets = by_label.slopes, by_label.offsets
                stored["calibration"] = {"kind": "sigmoids", "slopes": slopes, "offsets": offsets}
            return stored if preferences is None else stored | {"preferences": preferences}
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


def _labels(labels: Labels) -> Any:
    """An array of objects has no form in .npy but a pickle, so it becomes a list."""
    if labels.dtype != object:
        return labels
    if not all(isinstance(label, str | int | float | np.generic) for label in labels):
        raise TypeError(f"Only labels that are text or numbers can be saved; got {labels[0]!r}.")
    return _to_json(labels)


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


def _search(search: Searched) -> Document:
    result = search.result
    return {
        "tuner": _estimator(search.kind, search.params),
        "best_index": result.best_index,
        "stop_reason": result.stop_reason,
        "metric": result.metric,
        "baseline": _to_json(result.baseline),
        "diagnostics": [{"code": one.code, "message": one.message} for one in result.diagnostics],
        "seconds": result.seconds,
        "effort": result.effort,
        "gain": _to_json(result.gain),
        "estimate": result.estimate and asdict(result.estimate),
        "trials": [{"params": _to_json(one.params), **one.findings()} for one in result.trials],
    }


def _read_fitted(document: Document) -> Fitted:
    model, (kind, params) = read_model(document), _read_estimator(document["estimator"])
    require(params.get("kernel", "rbf") == model.function.kernel.name, "kernel")
    search = document["search"] and _read_search(document["search"])
    require(1 <= (n_rows := int(document["training"]["rows"])) < 2**63, "rows")
    return Fitted(kind, params, model, n_rows, search)


def _read_estimator(stored: Document) -> tuple[str, dict[str, Any]]:
    require(isinstance(stored["params"].get("n_jobs"), int | None), "n_jobs")  # Predicting uses it.
    return stored["kind"], {name: _from_json(value) for name, value in stored["params"].items()}


def _read_search(stored: Document) -> Searched:
    kind, params = _read_estimator(stored["tuner"])
    trials = [Trial.from_findings(dict(_from_json(one["params"])), one) for one in stored["trials"]]
    require(0 <= stored["best_index"] < len(trials), "best_index")
    result = SearchResult(
        trials,
        int(stored["best_index"]),
        str(stored["stop_reason"]),
        str(stored["metric"]),
        float(_from_json(stored["baseline"])),
        [Diagnostic(str(note["code"]), str(note["message"])) for note in stored["diagnostics"]],
        float(stored["seconds"]),
        str(stored.get("effort", params.get("effort", "standard"))),
        float(_from_json(stored.get("gain", math.nan))),
        Lazy.of(_read_estimate(stored["estimate"])) if stored.get("estimate") else None,
    )
    return Searched(kind, params, result)


def _read_estimate(stored: Document) -> Estimate:
    score, low, high = (float(stored[key]) for key in ("score", "low", "high"))
    counts = int(stored["n_resampled"]), int(stored["n_rows"])
    return Estimate(score, low, high, str(stored["resampled"]), *counts)


def _to_json(value: Any) -> Any:
    """A parameter's value as strict JSON."""
    match value:
        case np.generic():
            return _to_json(value.item())
        case float() if not math.isfinite(value):
            return {"$float": str(value)}
        case None | bool() | int() | float() | str():
            return value
        case Mapping():
            return {"$dict": [[_to_json(key), _to_json(item)] for key, item in value.items()]}
        case tuple():
            return {"$tuple": [_to_json(item) for item in value]}
        case list() | range() | np.ndarray() if len(value) <= _LONGEST_LIST:
            return [_to_json(item) for item in value]
        case NotStored():
            return {"$not_stored": value.description}
    if type(value) in _SETTINGS.values():
        own = {field.name: getattr(value, field.name) for field in fields(value)}
        if not any(map(callable, own.values())):
            return {"$settings": type(value).__name__, "fields": _to_json(own)}
    return {"$not_stored": getattr(value, "__name__", type(value).__name__)}


def _from_json(stored: Any) -> Any:
    """Nothing that is read can run code."""
    match stored:
        case {"$float": text}:
            return float(text)
        case {"$dict": pairs}:
            return {_from_json(key): _from_json(item) for key, item in pairs}
        case {"$tuple": items}:
            return tuple(map(_from_json, items))
        case {"$not_stored": description}:
            return NotStored(str(description))
        case {"$settings": name, "fields": own}:
            return _SETTINGS[name](**_from_json(own))
        case list():
            return list(map(_from_json, stored))
        case None | bool() | int() | float() | str():
            return stored
    raise ValueError(f"{stored!r:.60} is not a stored value")
