"""A tuned model in words, for the methods section of a paper."""

import platform
from collections.abc import Iterator, Mapping
from importlib.metadata import version
from numbers import Integral
from typing import Any

from svmtune import __version__
from svmtune.data.cells import counted
from svmtune.data.layout import TableLayout
from svmtune.estimators.folds import is_fold_count
from svmtune.export.record import Fitted, NotStored, Searched

METHODS = {
    "mads": "mesh adaptive direct search (MADS)",
    "gps": "generalised pattern search",
    "coordinate": "coordinate search",
    "grid": "a grid search",
}
_CAVEATS = {
    "rows_in_order": "The rows appear to be a series, so later rows are likely to score lower.",
    "constant_predictor": "The chosen model gives the same answer for every row.",
    "running_number": "One feature follows the order of the sorted labels, and gives them away.",
}


def methods_paragraph(fitted: Fitted, test: Mapping[str, Any] | None) -> str:
    """`test` has the fields of a `PermutationTest`."""
    assert fitted.search is not None
    return " ".join([*_method(fitted, fitted.search), *_findings(fitted.search, test)])


def chosen_model(fitted: Fitted) -> str:
    assert fitted.search is not None
    settings = ", ".join(
        f"{name} = {value:.4g}" if isinstance(value, float) else f"{name} = {value}"
        for name, value in fitted.search.result.best.params.items()
        if name != "kernel" and (value or name != "sharpness")
    )
    return f"the {fitted.model.function.kernel.name} kernel with {settings}"


def _method(fitted: Fitted, search: Searched) -> Iterator[str]:
    result, params = search.result, search.params
    kind = "classifier" if search.kind == "TunedSVC" else "regression"
    yield (
        f"We trained a support vector {kind} on {counted(fitted.n_rows, 'row')} of "
        f"{counted(fitted.model.width, 'feature')}{_origin(fitted)} with svmtune {__version__} "
        f"(Python {platform.python_version()}, NumPy {version('numpy')})."
    )
    method, seed = params.get("method", "mads"), params.get("random_state", 0)
    method = method if isinstance(method, str) else type(method).__name__
    sought = (
        "hyperparameters" if result.effort == "standard" else "kind of model and its parameters"
    )
    yield (
        f"The {sought} were chosen by {METHODS.get(method.lower(), method)} among "
        f"{counted(len(result.trials), 'setting')}, each scored by {_score_name(search)} in "
        f"{_folds(search)} ({f'seed {seed}' if isinstance(seed, Integral) else 'no fixed seed'})."
    )
    if result.stop_reason in ("time_budget", "interrupted"):
        yield "The search was cut short, so another run may end elsewhere."
    if fitted.params.get("scale"):
        yield "Features were scaled without the labels."
    yield f"The search chose {chosen_model(fitted)}."
    if fitted.model.function.kernel.is_learned:
        yield (
            "That kernel's weights for the features were fitted inside each fold, by the marginal "
            "likelihood of a Gaussian process."
        )
    if params.get("tune_threshold"):
        yield "The decision threshold was then tuned on the held-out predictions."


def _origin(fitted: Fitted) -> str:
    layout = fitted.model.layout
    if not isinstance(layout, TableLayout) or len(layout.features) == fitted.model.width:
        return ""
    return f", encoded from {counted(len(layout.features), 'column')},"


def _folds(search: Searched) -> str:
    cv, found = search.params.get("cv", 5), search.result.estimate
    count = len(search.result.best.fit_seconds)
    if not is_fold_count(cv):
        name = cv.description if isinstance(cv, NotStored) else type(cv).__name__
        maker = "given in advance" if name in ("list", "tuple", "generator") else f"by {name}"
        return f"a cross-validation of {counted(count, 'split')} {maker}"
    is_grouped = found is not None and found.resampled == "groups"
    return (
        f"a shuffled {count}-fold cross-validation"
        + " that kept each group in one fold" * is_grouped
    )


def _findings(search: Searched, test: Mapping[str, Any] | None) -> Iterator[str]:
    result, name = search.result, _score_name(search)
    if found := result.estimate:
        yield (
            f"Corrected for that choice by bootstrapping the held-out results of "
            f"{found.n_resampled:,} {found.resampled}, the expected {name} on new data is "
            f"{found.score:.3g} (95% interval {found.low:.3g} to {found.high:.3g}); uncorrected, "
            f"the folds' mean was {result.best.score:.3g}."
        )
    else:
        yield f"Its cross-validated {name}, which that choice flatters, is {result.best.score:.3g}."
    yield from (_CAVEATS[note.code] for note in result.diagnostics if note.code in _CAVEATS)
    if test:
        yield (
            f"Repeating the whole search on {counted(len(test['null_scores']), 'permutation')} of "
            f"the labels {test['scheme']} gave p = {test['pvalue']:.3g}."
        )


def _score_name(search: Searched) -> str:
    name = search.result.metric
    return {"r2": "R²", "roc_auc": "ROC AUC"}.get(name) or name.replace(
        "neg_", "negative "
    ).replace("_", " ")
