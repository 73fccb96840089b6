"""What is known of a model, under the keys of `--json`. The summary and the page both read it."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np

from svmtune.data.cells import Note, plain_spelling
from svmtune.data.dataset import Dataset
from svmtune.data.layout import Layout, TableLayout
from svmtune.data.treatments import Category, Feature, Target, Treatment
from svmtune.model.importance import feature_effects, shares_of
from svmtune.reports.assessment import Assessment, ClassAssessment, ValueAssessment
from svmtune.runtime.arrays import Labels
from svmtune.tuning.metrics import positive_class
from svmtune.tuning.validation import stage_sizes

if TYPE_CHECKING:
    from svmtune.estimators.experiment import NestedScore

Facts = dict[str, Any]


def model_facts(model: Any, layout: Layout | None) -> Facts:
    """All that a model file holds. Only a tuner has the keys of a search."""
    svm = getattr(model, "best_estimator_", model)
    rows, features = svm.shape_fit_
    kernel = svm._model.function.kernel
    params = kernel.params
    price, tube = (
        {name: getattr(svm, name) for name in names if hasattr(svm, name)}
        for names in (["nu", "C"], ["epsilon"])
    )
    facts = {
        "task": svm._TASK,
        "rows": rows,
        "features": features,
        **_class_facts(svm, layout),
        "kernel": kernel.name,
        "params": price | params | tube,
        "scale": svm.scale,
        "sharpness": svm.sharpness,
        "feature_weights": _feature_weights(svm, layout),
        "feature_importances": _importances(svm, layout),
        "log_target": getattr(svm, "log_target", None),
        "support_vectors": len(svm.support_),
        "sv_rate": len(svm.support_) / rows,
        "compression": compression_facts(svm),
        "solver": getattr(svm, "solver", "exact"),
        "multi_class": getattr(svm, "multi_class", "ovo")
        if svm._TASK == "classification"
        else None,
        "status": svm.status_,
    }
    if svm._TAKES_ANY_WIDTH:  # LIBSVM's file says nothing of how its model was trained.
        return facts | {"params": params} | dict.fromkeys(("rows", "sv_rate", "status"))
    return facts if svm is model else facts | _search_facts(model)


def compression_facts(svm: Any) -> Facts | None:
    if (compression := svm._model.compression) is None:
        return None
    return asdict(compression) | {"scoring": "r2" if svm._TASK == "regression" else "accuracy"}


def ranked_importances(facts: Facts) -> list[tuple[str, float]]:
    """Each column's name and importance, from the most important down."""
    pairs = [(entry["name"], entry["importance"]) for entry in facts["feature_importances"] or ()]
    return sorted((pair for pair in pairs if pair[1] > 0), key=lambda pair: -pair[1])


def nested_facts(nested: "NestedScore | None") -> Facts:
    return {
        "nested_score": nested and nested.score,
        "nested_standard_error": nested and nested.standard_error,
        "nested_params": nested and nested.params,
    }


def tested_facts(test: Assessment | None, scoring: Sequence[str], training: Dataset) -> Facts:
    """The first of `scoring` is the score that steers."""
    kinds = ("score", "baseline", "rows", "rows_skipped", "scores", "confusion", "errors")
    facts: Facts = {f"test_{kind}": None for kind in kinds}
    if test is None:
        return facts
    assert training.y is not None
    scores = {name: test.score(name) for name in scoring}
    facts |= {
        "test_score": scores[scoring[0]],
        "test_baseline": test.baseline(training.y, training.weights).score(scoring[0]),
        "test_rows": len(test.truth),
        "test_scores": scores,
    }
    if isinstance(test, ValueAssessment):
        return facts | {"test_errors": test.errors()}
    return facts | {"test_confusion": confusion_facts(test, training.layout)}


def confusion_facts(assessment: ClassAssessment, layout: Layout | None) -> Facts:
    return {
        "labels": spelled(assessment.labels, layout),
        "counts": assessment.confusion().tolist(),
        "recall": assessment.recall().tolist(),
    }


def spelled(labels: Labels, layout: Layout | None) -> list[str]:
    """As the training file had them. A model that was fitted on arrays has no layout."""
    return list(map(plain_spelling, labels.tolist())) if layout is None else layout.spell(labels)


def _feature_weights(svm: Any, layout: Layout | None) -> list[Facts] | None:
    if (weights := svm.feature_weights_) is None:
        return None
    names = layout.feature_names if isinstance(layout, TableLayout) else None
    return [
        {"name": name, "weight": weight}
        for name, weight in zip(
            names or _names(svm, layout, range(len(weights))), weights.tolist(), strict=True
        )
    ]


def _importances(svm: Any, layout: Layout | None) -> list[Facts] | None:
    """A table's columns all have one. Of plain features, those that have none are left out."""
    if (effects := feature_effects(svm._model)) is None:
        return None
    if isinstance(layout, TableLayout):
        by_column = layout.summed_by_column(effects)
        names, effects = list(by_column), np.array(list(by_column.values()))
    else:
        names, effects = _names(svm, layout, np.flatnonzero(effects)), effects[effects > 0]
    return [
        {"name": name, "importance": share}
        for name, share in zip(names, shares_of(effects).tolist(), strict=True)
    ]


def _names(svm: Any, layout: Any, features: Iterable[Any]) -> list[str]:
    if hasattr(svm, "feature_names_in_"):
        return [svm.feature_names_in_[feature] for feature in features]
    first = 0 if layout is None else layout.first_index
    return [f"feature {first + feature}" for feature in features]


def _class_facts(svm: Any, layout: Layout | None) -> Facts:
    if svm._TASK != "classification":
        return dict.fromkeys(("classes", "labels", "positive_label", "probability", "threshold"))
    labels = spelled(svm.classes_, layout)
    is_binary = len(labels) == 2
    return {
        "classes": svm.classes_.tolist(),
        "labels": labels,
        "positive_label": labels[positive_class(svm.classes_)] if is_binary else None,
        "probability": bool(svm.probability),
        "threshold": svm.threshold if is_binary else None,
    }


def _search_facts(tuner: Any) -> Facts:
    result = tuner._result
    scores = {name: score.mean for name, score in result.best.scores.items()}
    sizes, rows = (
        np.unique(tuner.cv_results_["n_rows"]).tolist(),
        tuner.best_estimator_.shape_fit_[0],
    )
    # Fewer rows alone prove nothing, as those of weight zero are in no sample.
    has_stages = len(sizes) > 1 or len(stage_sizes(rows, tuner.subsample)) > 1
    is_subsampled = sizes[0] < rows and (
        has_stages or tuner.best_params_.get("solver") == "low-rank"
    )
    return {
        "best_params": tuner.best_params_,
        "tuned_threshold": getattr(tuner, "tune_threshold", False),
        "effort": result.effort,
        "gain_over_plain": None if math.isnan(result.gain) else result.gain,
        "scoring": result.metric,
        "cv_score": tuner.best_score_,
        "cv_standard_error": tuner.best_score_error_,
        "cv_baseline": result.baseline,
        "cv_rows": result.best.n_rows,
        "cv_scores": scores if len(scores) > 1 else {result.metric: tuner.best_score_},
        "splits": tuner.n_splits_,
        "evaluations": tuner.n_evals_,
        "search_rows": sizes,
        "subsampled": is_subsampled,
        "stop_reason": tuner.stop_reason_,
        "diagnostics": list(map(asdict, tuner.diagnostics_)),
    }


def column_facts(layout: Layout | None, notes: Sequence[Note] = ()) -> Facts:
    """The reader's `notes` say more than the layout, but a model file does not keep them."""
    if not isinstance(layout, TableLayout):
        return {"target": None, "columns": None}
    noted = {note.column: note for note in notes}
    return {
        "target": layout.target and layout.target.name,
        "columns": [_column(column, noted.get(column.name)) for column in layout.columns],
    }


def _column(column: Treatment, note: Note | None) -> Facts:
    role, plainly = "left out", "left out"
    if isinstance(column, Feature):
        role, plainly = column.role, column.description[0]
    elif isinstance(column, Target):
        role, plainly = "target", "the target"
    treatment = note.text if note else plainly
    return {
        "name": column.name,
        "role": note.role if note else role,
        "categories": list(column.categories) if isinstance(column, Category) else None,
        "treatment": treatment,
        "missing": treatment.removeprefix(plainly).removeprefix("; ") or None
        if isinstance(column, Feature)
        else None,
    }
