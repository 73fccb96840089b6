"""What a tuner says of itself: a paragraph for a paper, a notebook's summary, and its progress."""

import html
import math
import platform
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import version
from numbers import Integral
from typing import Any

from svmtune import __version__
from svmtune.data.cells import counted
from svmtune.data.layout import TableLayout
from svmtune.estimators.folds import is_fold_count
from svmtune.export.record import Fitted, NotStored, Searched
from svmtune.training.params import CHOICES, choices_in
from svmtune.tuning.trial import Trial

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

_SECONDS_BETWEEN_LINES = 0.2
_BAR = 20


def methods_paragraph(fitted: Fitted, test: Mapping[str, Any] | None) -> str:
    """`test` has the fields of a `PermutationTest`."""
    assert fitted.search is not None
    return " ".join([*_method(fitted, fitted.search), *_findings(fitted.search, test)])


def chosen_model(fitted: Fitted) -> str:
    assert fitted.search is not None
    point = fitted.search.result.best.params
    words = CHOICES | {"scale": f"{point.get('scale') or 'no'} scaling"}
    words["solver"] = f"the {point.get('solver')} solver"
    parts = [f"{name} = {point[name]:.4g}" for name in point if name not in (*words, "kernel")]
    for name in [*choices_in(point), *({"scale", "solver"} & point.keys())]:
        size = f" ({name} = {point[name]:.4g})" if isinstance(point[name], float) else ""
        parts.append(words[name] + size)
    listed = " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))
    return f"the {fitted.model.function.kernel.name} kernel with {listed}"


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
    first, best = result.trials[0], result.best
    if first.n_rows < best.n_rows:
        n_splits = len(best.fit_seconds)
        some = f", using {n_splits} of those splits" * (n_splits < len(first.fit_seconds))
        yield (
            f"The search began on a sample of {counted(first.n_rows, 'row')}, and the scores below "
            f"are from {best.n_rows:,}{some}."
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
    count = len(search.result.trials[0].fit_seconds)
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
            f"the labels {test['scheme']} gave p = {test['pvalue']:.3g}, with ties decided by the "
            "held-out loss."
        )


def _score_name(search: Searched) -> str:
    name = search.result.metric
    in_words = name.replace("neg_", "negative ").replace("_", " ")
    return {"r2": "R²", "roc_auc": "ROC AUC"}.get(name, in_words)


def summary_table(fitted: Fitted) -> str:
    """A tuned model's main figures as HTML."""
    rows = "".join(
        f'<tr><th style="text-align: left">{heading}</th>'
        f'<td style="text-align: left">{html.escape(text)}</td></tr>'
        for heading, text in _summary(fitted)
    )
    return f"<table>{rows}</table>"


def _summary(fitted: Fitted) -> Iterator[tuple[str, str]]:
    assert fitted.search is not None
    result = fitted.search.result
    if found := result.estimate:
        interval = f"95% interval {found.low:.4g} to {found.high:.4g}"
        yield "Expected score", f"{result.metric} {found.score:.4g} on new rows ({interval})"
    folds = counted(len(result.best.fit_seconds), "fold")
    baseline = f"; a constant scores {result.baseline:.4g}" * math.isfinite(result.baseline)
    yield "Selection score", f"{result.metric} {result.best.score:.4g} over {folds}{baseline}"
    yield "Chosen", chosen_model(fitted)
    yield "Support vectors", f"{len(fitted.model.support):,} of {counted(fitted.n_rows, 'row')}"
    stopped = f", stopped by {result.stop_reason}" * (result.stop_reason != "finished")
    yield "Search", f"{counted(len(result.trials), 'point')} in {result.seconds:.2f} s{stopped}"
    for diagnostic in result.diagnostics:
        yield "Warning", diagnostic.message


@contextmanager
def search_line(
    total: int | None, then: Callable[[Trial], None]
) -> Iterator[Callable[[Trial], None]]:
    """Yields a function that counts a trial, shows the best score so far, and passes it on."""
    with progress_line(True, total) as show:
        tried, best = 0, (0, -math.inf)

        def advance(trial: Trial) -> None:
            nonlocal tried, best
            tried += 1
            if trial.usable:  # Only equal samples' scores compare.
                best = max(best, (trial.n_rows, trial.score))
            lead = f", best score {best[1]:.4g} on {best[0]:,} rows" if best[0] else ""
            show(tried, counted(tried, "point") + lead)
            then(trial)

        yield advance


@contextmanager
def progress_line(is_shown: bool, total: int | None) -> Iterator[Callable[[int, str], None]]:
    """Yields a function that shows how much is done, with a few words.

    It rewrites one line of stderr, which works in a terminal and in any notebook alike.
    """
    began = time.monotonic()
    line, width, due = "", 0, began

    def show(done: int, words: str) -> None:
        nonlocal line, width, due
        bar = f"[{'#' * (_BAR * done // total):-<{_BAR}}] " if total else ""
        line = f"{bar}{words}, {time.monotonic() - began:.1f} s"
        if is_shown and time.monotonic() >= due:
            width, due = max(width, len(line)), time.monotonic() + _SECONDS_BETWEEN_LINES
            sys.stderr.write(f"\r{line:<{width}}")
            sys.stderr.flush()

    try:
        yield show
    finally:
        if is_shown and line:
            sys.stderr.write(f"\r{line:<{width}}\n")
