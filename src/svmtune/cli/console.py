"""What goes where: results to stdout; progress, warnings and errors to stderr."""

import functools
import io
import json
import math
import sys
import textwrap
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import typer

from svmtune.cli.flags import in_flags
from svmtune.cli.interrupts import interrupted_status, stopping_at_once, was_interrupted
from svmtune.reports.wording import printable

BAD_INPUT = 2
REFUSALS = (ValueError, OSError, MemoryError)
"""The errors that the user's input or machine can cause. Any other is a bug."""

_NAME_WIDTH, _LINE_WIDTH = 17, 100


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
