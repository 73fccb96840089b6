"""How svmtune says that a result deserves a second look."""

import sys
import warnings
from dataclasses import dataclass
from itertools import takewhile
from traceback import walk_stack


class SvmtuneWarning(UserWarning):
    """The work was done, but perhaps not as its user meant."""


def warn(message: str, category: type[Warning] = SvmtuneWarning) -> None:
    """At the line that called svmtune, however deep the finding was made."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_stack(sys._getframe()))
    inside = takewhile(lambda name: name.split(".")[0] in ("svmtune", "contextlib"), modules)
    warnings.warn(message, category, stacklevel=len(list(inside)) + 1)


@dataclass(frozen=True)
class Diagnostic:
    """A finding about a search: a fixed code for programs, and what to do next for people."""

    code: str
    message: str

    def __str__(self) -> str:
        return self.message
