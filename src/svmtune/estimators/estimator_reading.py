"""The document in a model file as a fitted estimator."""

import math
from typing import Any

import numpy as np

from svmtune.estimators.nu import NuSVC, NuSVR, OneClassSVM
from svmtune.estimators.outputs import MultiLabelSVC, MultiTargetSVR
from svmtune.estimators.svc import SVC
from svmtune.estimators.svr import SVR
from svmtune.estimators.tuned_svc import TunedSVC
from svmtune.estimators.tuned_svr import TunedSVR
from svmtune.estimators.values import from_json
from svmtune.model.archive import Document
from svmtune.model.reading import read_model, require
from svmtune.runtime.messages import Diagnostic
from svmtune.tuning.trial import SearchResult, Trial

_ESTIMATORS: dict[str, Any] = {
    kind.__name__: kind
    for kind in (
        SVC,
        SVR,
        NuSVC,
        NuSVR,
        OneClassSVM,
        MultiLabelSVC,
        MultiTargetSVR,
        TunedSVC,
        TunedSVR,
    )
}


def restore_estimator(document: Document) -> Any:
    svm = _estimator(document["estimator"])
    svm._model = read_model(document)
    require(svm.kernel == svm._model.function.kernel.name, "kernel")
    _set_inputs(svm, document)
    svm.shape_fit_ = (int(document["training"]["rows"]), svm.n_features_in_)
    if document["search"] is None:
        return svm

    tuner = _estimator(document["search"]["tuner"])
    tuner.best_estimator_, tuner._result = svm, _search(document["search"])
    _set_inputs(tuner, document)
    return tuner


def _estimator(stored: Document) -> Any:
    return _ESTIMATORS[stored["kind"]](
        **{name: from_json(value) for name, value in stored["params"].items()}
    )


def _set_inputs(estimator: Any, document: Document) -> None:
    estimator.n_features_in_ = int(document["features"]["count"])
    if (names := document["features"]["names"]) is not None:
        require(len(names) == estimator.n_features_in_, "feature names")
        estimator.feature_names_in_ = np.array(names, dtype=object)


def _search(stored: Document) -> SearchResult:
    trials = [
        Trial.from_findings(dict(from_json(trial["params"])), trial) for trial in stored["trials"]
    ]
    require(0 <= stored["best_index"] < len(trials), "best_index")
    return SearchResult(
        trials,
        int(stored["best_index"]),
        str(stored["stop_reason"]),
        str(stored["metric"]),
        float(from_json(stored["baseline"])),
        [Diagnostic(str(note["code"]), str(note["message"])) for note in stored["diagnostics"]],
        float(stored["seconds"]),
        str(stored.get("effort", stored["tuner"]["params"].get("effort", "standard"))),
        float(from_json(stored.get("gain", math.nan))),
    )
