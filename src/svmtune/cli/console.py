"""What goes where: results to stdout; progress, warnings and errors to stderr."""

import functools
import io
import json
import math
import re
import sys
import textwrap
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import typer

from svmtune.cli.interrupts import interrupted_status, stopping_at_once, was_interrupted
from svmtune.reports.wording import counted, printable, score_text
from svmtune.runtime.messages import listening

PARAMETERS = (
    *("kernel", "C", "gamma", "degree", "coef0", "epsilon", "nu", "scale", "sharpness", "tol"),
    *("max_vectors", "log_target", "class_weight", "probability", "threshold", "tune_threshold"),
    *("method", "merit", "theta1", "omega1", "theta2", "omega2", "start", "effort", "subsample"),
    *("max_evals", "time_budget", "checkpoint", "memory_limit", "n_jobs", "random_state"),
    *("scoring", "cv", "solver", "multi_class", "max_steps", "contamination"),
    *("target", "drop", "categorical", "numeric", "verbatim", "keep", "groups", "weights"),
    *("sheet", "encoding", "separator", "skip", "header", "decimal", "dates"),
)
"""The library's parameters that are options too. A message that names one is reworded."""

_NAME = "|".join(PARAMETERS)
_MENTION = re.compile(
    rf"""
      (?<!\w)'(?:[^'\\]|\\.)*'                              # The user's own text, in quotes.
    | `(?P<quoted>{_NAME})`
    | (?<![\w.,/\\-])(?P<set>{_NAME})=(?P<value>"[\w-]*"|[\w.+-]*\w)(?![\w.]*(?:[/\\:]|,\w))
    | (?:^|(?<=[:;]\ ))(?P<subject>{_NAME})(?=\ (?:must|needs|names|cannot|was)\ )
    | (?<![\w./\\-])(?=[a-z]+_)(?P<bare>{_NAME})(?![\w/\\:]|\.\w)
    | (?P<python_only>,\ or\ (?:None|a\ function(?:\ of\ \(.*?\))?)(?=;))
    """,
    re.VERBOSE,
)

BAD_INPUT = 2
REFUSALS = (ValueError, OSError, MemoryError)
"""The errors that the user's input or machine can cause. Any other is a bug."""

_NAME_WIDTH, _LINE_WIDTH = 17, 100


def in_flags(message: str) -> str:
    """`scale="auto"` becomes `--scale auto`, and `memory_limit` becomes `--memory-limit`."""
    return _MENTION.sub(_reworded, message)


def flag(parameter: str) -> str:
    return f"--{parameter.replace('_', '-')}"


def _reworded(mention: re.Match[str]) -> str:
    if name := mention["quoted"] or mention["subject"] or mention["bare"]:
        return flag(name)
    if not (name := mention["set"]):
        return "" if mention["python_only"] else mention[0]
    match value := mention["value"].strip('"'):
        case "True":
            return flag(name)
        case "False":
            return f"no {flag(name)}"
    return f"{flag(name)} {'none' if value == 'None' else value}"


def reporting(command: Callable[..., None]) -> Callable[..., None]:
    """Turn a command's warnings into lines, and its errors into one message and an exit status."""

    @functools.wraps(command)
    def run(*args: Any, **kwargs: Any) -> None:
        if isinstance(sys.stdout, io.TextIOWrapper):  # Labels are any text, whatever the locale.
            sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
        try:
            with stopping_at_once(), telling_warnings(), _unmasking_interrupts():
                command(*args, **kwargs)
                sys.stdout.flush()
        except BrokenPipeError:
            raise  # The reader has had enough, as `head` does. Typer ends quietly.
        except REFUSALS as error:
            tell(f"error: {in_words(error)}")
            raise typer.Exit(interrupted_status() if was_interrupted() else BAD_INPUT) from None
        except KeyboardInterrupt:
            tell("Interrupted.")
            raise typer.Exit(interrupted_status()) from None
        if was_interrupted():
            raise typer.Exit(interrupted_status())

    return run


@contextmanager
def telling_warnings() -> Iterator[list[str]]:
    """Tell each warning as it comes. Yields the list of those told so far."""
    told: list[str] = []

    def show(message: Warning | str, *_: object, **__: object) -> None:
        if (line := in_words(message)) not in told:
            told.append(line)
            tell(f"warning: {line}")

    with warnings.catch_warnings():
        warnings.simplefilter("always", UserWarning)
        warnings.showwarning = show
        yield told


@contextmanager
def _unmasking_interrupts() -> Iterator[None]:
    """An extension module that is interrupted while it loads raises an error of its own."""
    try:
        yield
    except REFUSALS:
        raise
    except Exception:
        if was_interrupted():
            raise KeyboardInterrupt from None
        raise


def in_words(problem: Exception | str) -> str:
    """A library's message as one line for the command line."""
    if isinstance(problem, MemoryError) and not str(problem):
        return "Out of memory. Set a lower --memory-limit."
    return in_flags(str(problem).replace("\n", " "))


def tell(message: str) -> None:
    print(*map(printable, message.split("\n")), sep="\n", file=sys.stderr)


def print_rows(rows: Iterable[tuple[str, str]]) -> None:
    for name, text in rows:
        print(f"{name:<{_NAME_WIDTH}}{printable(text)}".rstrip())


def wrapped(rows: Iterable[tuple[str, str]]) -> Iterator[tuple[str, str]]:
    """For prose. A path or a command must stay on one line, to be copied."""
    wrapper = textwrap.TextWrapper(
        _LINE_WIDTH - _NAME_WIDTH, subsequent_indent="  ", break_on_hyphens=False
    )
    for name, text in rows:
        for number, line in enumerate(wrapper.wrap(printable(text))):
            yield "" if number else name, line


def print_json(result: dict[str, Any]) -> None:
    print(json.dumps(_strict(result), indent=2, allow_nan=False, default=str))


def _strict(value: Any) -> Any:
    """JSON has neither NaN, which becomes null, nor infinity, which becomes text."""
    if hasattr(value, "tolist"):
        return _strict(value.tolist())
    if isinstance(value, dict):
        return {str(key): _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value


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
