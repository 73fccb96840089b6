"""How figures and users' text are written, in a terminal and on a page alike."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

_SHARES = {"accuracy", "balanced_accuracy", "precision", "recall"}
# Control characters, line separators, the marks that reorder text, and what UTF-8 or XML lacks.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """The text, with an escape in place of each character that would act on a terminal."""
    return _UNPRINTABLE.sub(lambda found: repr(found[0])[1:-1], text)


def shortened(text: str, width: int) -> str:
    text = printable(text)
    return text if len(text) <= width else f"{text[: width - 3]}..."


def listed(items: Sequence[str], most: int = 10) -> str:
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(items[:most]) + more


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def score_text(scoring: str, score: float) -> str:
    """Shares of rows are percentages, and other scores have four digits."""
    if not math.isfinite(score):
        return "undefined"
    return f"{score:.2%}" if scoring in _SHARES else number_text(score)


def interval_text(scoring: str, low: float, high: float) -> str:
    return f"95% interval {score_text(scoring, low)} to {score_text(scoring, high)}"


def error_text(scoring: str, error: float) -> str:
    """A standard error has fewer digits to be trusted than its score."""
    return f"{error:.2%}" if scoring in _SHARES else number_text(float(f"{error:.2g}"))


def gap_text(scoring: str, gap: float) -> str:
    """The difference between two scores."""
    return f"{100 * gap:.2f} percentage points" if scoring in _SHARES else f"{gap:.3g}"


def number_text(number: float) -> str:
    return f"{number:.0f}" if 1e4 <= abs(number) < 1e9 else f"{number:.4g}"


def params_text(params: Mapping[str, Any]) -> str:
    return ", ".join(
        f"{name} = {number_text(value) if isinstance(value, float) else value}"
        for name, value in params.items()
    )
