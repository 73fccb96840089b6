"""What a tuner shows of itself in Python: its progress, and its summary in a notebook."""

import html
import math
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from svmtune.data.cells import counted
from svmtune.estimators.paragraph import chosen_model
from svmtune.export.record import Fitted
from svmtune.tuning.trial import Trial

_SECONDS_BETWEEN_LINES = 0.2
_BAR = 20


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
    is_shown: bool, total: int | None, then: Callable[[Trial], None]
) -> Iterator[Callable[[Trial], None]]:
    """Yields a function that counts a trial, shows the best score so far, and passes it on."""
    with progress_line(is_shown, total) as show:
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
    if not is_shown:
        yield lambda done, words: None
        return
    began = time.monotonic()
    line, width, due = "", 0, began

    def show(done: int, words: str) -> None:
        nonlocal line, width, due
        bar = f"[{'#' * (_BAR * done // total):-<{_BAR}}] " if total else ""
        line = f"{bar}{words}, {time.monotonic() - began:.1f} s"
        if time.monotonic() >= due:
            width, due = max(width, len(line)), time.monotonic() + _SECONDS_BETWEEN_LINES
            _write(f"\r{line:<{width}}")

    try:
        yield show
    finally:
        if line:
            _write(f"\r{line:<{width}}\n")


def _write(text: str) -> None:
    sys.stderr.write(text)
    sys.stderr.flush()
