"""What is known of a model, under the keys of `--json`. The summary and the page both read it."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np

from svmtune.data.cells import plain_spelling
from svmtune.data.dataset import Dataset
from svmtune.data.layout import Layout, LibsvmLayout, TableLayout
from svmtune.data.table import Note
from svmtune.data.treatments import Category, Feature, Target, Treatment
from svmtune.export.record import Fitted, Searched
from svmtune.model.explanation import feature_effects, shares_of
from svmtune.model.model import Model
from svmtune.reports.assessment import Assessment, ClassAssessment, ValueAssessment
from svmtune.runtime.arrays import Labels
from svmtune.tuning.metrics import positive_class
from svmtune.tuning.validation import stage_sizes

if TYPE_CHECKING:
    from svmtune.estimators.experiment import NestedScore

Facts = dict[str, Any]


def model_facts(fitted: Fitted) -> Facts:
    """All that a model file holds. Only a tuned model has the keys of a search."""
    model, params, kernel = fitted.model, fitted.params, fitted.model.function.kernel
    price = {name: params[name] for name in ("nu", "C") if name in params}
    tube = {"epsilon": params["epsilon"]} if "epsilon" in params else {}
    facts = {
        "task": model.task,
        "rows": fitted.n_rows,
        "features": model.width,
        "outputs": model.n_outputs,
        **_class_facts(fitted),
        "kernel": kernel.name,
        "params": price | kernel.params | tube,
        "scale": params.get("scale"),
        "sharpness": params.get("sharpness", 0.0),
        "feature_weights": _feature_weights(model),
        "feature_importances": _importances(model),
        **{
            name: params.get(name, False) if model.task == "regression" else None
            for name in ("log_target", "bounded", "trend")
        },
        "support_vectors": len(model.support),
        "sv_rate": len(model.support) / fitted.n_rows,
        "compression": compression_facts(model),
        "solver": params.get("solver", "exact"),
        "multi_class": params.get("multi_class", "ovo") if model.task == "classification" else None,
        "status": model.report.status.value,
    }
    if model.takes_any_width:  # LIBSVM's file says nothing of how its model was trained.
        return facts | {"params": kernel.params} | dict.fromkeys(("rows", "sv_rate", "status"))
    return facts | _search_facts(fitted.search, fitted.n_rows) if fitted.search else facts


def compression_facts(model: Model) -> Facts | None:
    if model.compression is None:
        return None
    scoring = "r2" if model.task == "regression" else "accuracy"
    return asdict(model.compression) | {"scoring": scoring}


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


def _feature_weights(model: Model) -> list[Facts] | None:
    if (weights := model.feature_weights()) is None:
        return None
    pairs = zip(_names(model, range(len(weights))), weights.tolist(), strict=True)
    return [{"name": name, "weight": weight} for name, weight in pairs]


def _importances(model: Model) -> list[Facts] | None:
    """A table's columns all have one. Of plain features, those that have none are left out."""
    if (effects := feature_effects(model)) is None:
        return None
    if isinstance(model.layout, TableLayout):
        by_column = model.layout.summed_by_column(effects)
        names, effects = list(by_column), np.array(list(by_column.values()))
    else:
        names, effects = _names(model, np.flatnonzero(effects).tolist()), effects[effects > 0]
    pairs = zip(names, shares_of(effects).tolist(), strict=True)
    return [{"name": name, "importance": share} for name, share in pairs]


def _names(model: Model, features: Iterable[int]) -> list[str]:
    layout = model.layout
    if names := layout.feature_names if isinstance(layout, TableLayout) else model.names:
        return [names[feature] for feature in features]
    first = layout.first_index if isinstance(layout, LibsvmLayout) else 0
    return [f"feature {first + feature}" for feature in features]


def _class_facts(fitted: Fitted) -> Facts:
    model = fitted.model
    if model.task != "classification":
        return dict.fromkeys(("classes", "labels", "positive_label", "probability", "threshold"))
    classes = np.arange(model.n_outputs) if model.classes is None else model.classes
    labels = model.output_names if model.n_outputs > 1 else spelled(classes, model.layout)
    is_binary = len(classes) == 2 and model.n_outputs == 1
    return {
        "classes": classes.tolist(),
        "labels": labels,
        "positive_label": labels[positive_class(classes)] if is_binary else None,
        "probability": model.has_probabilities,
        "threshold": fitted.params.get("threshold", 0.0) if is_binary else None,
    }


def _search_facts(search: Searched, n_rows: int) -> Facts:
    result, best = search.result, search.result.best
    scores = {name: score.mean for name, score in best.scores.items()}
    sizes = sorted({trial.n_rows for trial in result.trials})
    # Fewer rows alone prove nothing, as those of weight zero are in no sample.
    stages = stage_sizes(n_rows, search.params.get("subsample", "auto"))
    has_stages = len(sizes) > 1 or len(stages) > 1 or best.params.get("solver") == "low-rank"
    return {
        "best_params": dict(best.params),
        "tuned_threshold": search.params.get("tune_threshold", False),
        "effort": result.effort,
        "gain_over_plain": None if math.isnan(result.gain) else result.gain,
        "scoring": result.metric,
        "estimate": result.estimate and asdict(result.estimate),
        "cv_score": best.score,
        "cv_standard_error": best.standard_error,
        "cv_baseline": result.baseline,
        "cv_rows": best.n_rows,
        "cv_scores": scores if len(scores) > 1 else {result.metric: best.score},
        "splits": len(best.fit_seconds),
        "evaluations": len(result.trials),
        "search_rows": sizes,
        "subsampled": sizes[0] < n_rows and has_stages,
        "stop_reason": result.stop_reason,
        "diagnostics": list(map(asdict, result.diagnostics)),
    }


def column_facts(layout: Layout | None, notes: Sequence[Note] = ()) -> Facts:
    """The reader's `notes` say more than the layout, but a model file does not keep them."""
    if not isinstance(layout, TableLayout):
        return {"target": None, "columns": None}
    noted, names = {note.column: note for note in notes}, [one.name for one in layout.targets]
    return {
        "target": names if len(names) > 1 else next(iter(names), None),
        "columns": [_column(column, noted.get(column.name)) for column in layout.columns],
    }


def _column(column: Treatment, note: Note | None) -> Facts:
    role, plainly = "left out", "left out"
    if isinstance(column, Feature):
        role, plainly = column.role, column.description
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
