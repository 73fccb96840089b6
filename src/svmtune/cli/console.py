"""The terminal: results go to stdout; progress, warnings and errors to stderr; Ctrl-C comes back.

Ctrl-C or SIGTERM stops a command at once, unless the command has a gentler use for the first one.
"""

import json
import math
import os
import re
import signal
import sys
import textwrap
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NoReturn

from svmtune.cli.options import PARAMETERS, flag
from svmtune.reports.wording import printable
from svmtune.runtime.messages import listening

_NAME = "|".join(sorted(PARAMETERS))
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

REFUSALS = (ValueError, OSError, MemoryError)
"""The errors that the user's input or machine can cause. Any other is a bug."""

_NAME_WIDTH, _LINE_WIDTH = 17, 100

_SECONDS_TO_TIDY_UP = 0.5
# `timeout` sends SIGTERM to a process and then to its group, and a launcher may pass it on too.
_SECONDS_OF_ONE_SIGTERM = 1.0
_STDERR = 2
# A progress bar may be on the line, and has hidden the cursor.
_CLEAR_LINE, _SHOW_CURSOR = "\r\x1b[2K", "\x1b[?25h"

_received: dict[int, float] = {}
"""When each signal first came, in the order that they did."""


def in_flags(message: str) -> str:
    """`scale="auto"` becomes `--scale auto`, and `memory_limit` becomes `--memory-limit`."""
    return _MENTION.sub(_reworded, message)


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


def was_interrupted() -> bool:
    return bool(_received)


def interrupted_status() -> int:
    """The exit status, as a shell gives it: 130 after Ctrl-C, and 143 after SIGTERM."""
    return 128 + next(iter(_received), signal.SIGINT)


@contextmanager
def stopping_at_once() -> Iterator[None]:
    """Either signal raises `KeyboardInterrupt`, so that half-written files are removed.

    A library that is loading or compiling may swallow that, so a timer ends the process regardless.
    """
    last_resort = threading.Timer(_SECONDS_TO_TIDY_UP, _exit_now)

    def stop() -> NoReturn:
        with suppress(RuntimeError):  # An earlier signal has started it.
            last_resort.start()
        raise KeyboardInterrupt

    _received.clear()
    try:
        with _handling(stop):
            yield
    finally:
        last_resort.cancel()
        # Python takes a KeyboardInterrupt that left an `exec`, as in making a dataclass, for
        # unhandled until the next one. Under `-m` it would then die by the signal, with no status.
        exec("")


@contextmanager
def first_interrupt(notice: str, *, ends_block: bool = False) -> Iterator[None]:
    """In this block, the command's first signal only gives the notice, or also ends the block."""
    usual = _usual_handlers()

    def defer() -> None:
        _install(usual)
        _say(f"Interrupted: {notice} Press Ctrl-C again to stop now.")
        if ends_block:
            raise _Abandoned

    with suppress(_Abandoned), _handling(defer):
        yield


class _Abandoned(BaseException):
    """Like `KeyboardInterrupt` it passes through any library, but it ends one block only."""


@contextmanager
def _handling(respond: Callable[[], None]) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    def handle(number: int, _: object) -> None:
        now = time.monotonic()
        is_recent = now - _received.get(number, -math.inf) < _SECONDS_OF_ONE_SIGTERM
        _received.setdefault(number, now)
        if not (number == signal.SIGTERM and is_recent):
            respond()

    usual = _usual_handlers()
    try:
        _install(dict.fromkeys(usual, handle))
        yield
    finally:
        _install(usual)


def _usual_handlers() -> dict[int, Any]:
    """A shell makes its background jobs ignore Ctrl-C, and they must go on doing so."""
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    return {n: handler for n, handler in handlers.items() if handler not in (signal.SIG_IGN, None)}


def _install(handlers: dict[int, Any]) -> None:
    for number, handler in handlers.items():
        signal.signal(number, handler)


def _exit_now() -> NoReturn:
    _say("Interrupted.", on_a_terminal=_SHOW_CURSOR)
    os._exit(interrupted_status())


def _say(message: str, on_a_terminal: str = "") -> None:
    """Past `sys.stderr`, in the middle of whose own write the signal may have come."""
    controls = _CLEAR_LINE + on_a_terminal if os.isatty(_STDERR) else ""
    with suppress(OSError):
        os.write(_STDERR, f"{controls}{message}\n".encode())
