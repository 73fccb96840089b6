"""A search's progress bar, shown on a terminal only."""

import math
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from svmtune.progress import listening
from svmtune.reports.wording import counted, score_text


@contextmanager
def search_progress(
    total: int | None, scoring: str | None = "score", activity: str = "Searching"
) -> Iterator[Callable[[dict[str, Any]], None]]:
    """Yields the tuner's callback. A direct search has no known length, so its bar only pulses.

    With no `scoring` it only counts, as it must when the points belong to several searches.
    """
    with progress_bar(activity, total) as show:
        tried, best, n_rows = 0, -math.inf, 0

        def advance(trial: dict[str, Any]) -> None:
            nonlocal tried, best, n_rows
            if trial["n_rows"] != n_rows:  # Only equal samples' scores compare.
                best, n_rows = -math.inf, trial["n_rows"]
            tried, best = tried + 1, max(best, trial["score"])
            lead = scoring and f", best {scoring} {score_text(scoring, best)} on {n_rows:,} rows"
            show(tried, counted(tried, "point") + (lead or ""))

        yield advance


@contextmanager
def progress_bar(activity: str, total: int | None = None) -> Iterator[Callable[[int, str], None]]:
    """Yields a function that shows how much is done, with a few words."""
    if not sys.stderr.isatty():
        yield lambda done, words: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    console = Console(stderr=True, soft_wrap=True)
    columns = (
        TextColumn(activity),
        BarColumn(12),
        TimeElapsedColumn(),
        TextColumn("{task.description}", markup=False),
        TextColumn("{task.fields[detail]}", markup=False, style="dim"),
    )
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as progress:
        bar = progress.add_task("", total=total, detail="")
        with listening(lambda words: progress.update(bar, detail=words)):
            yield lambda done, words: progress.update(
                bar, completed=done, description=words, detail=""
            )
