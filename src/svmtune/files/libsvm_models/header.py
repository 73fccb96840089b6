"""The lines of a LIBSVM model above `SV`: a field's name, and then its values."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

import numpy as np

from svmtune.arrays import Floats
from svmtune.files.text import Text
from svmtune.labels import is_number

FIELDS = (
    *("svm_type", "kernel_type", "degree", "gamma", "coef0", "nr_class", "total_sv", "rho"),
    *("label", "probA", "probB", "prob_density_marks", "nr_sv"),
)

_TOKEN = re.compile(rb"[^ \t\n]+")
_WHOLE_NUMBER = re.compile(r"[+-]?[0-9]{1,18}")


@dataclass(frozen=True)
class Header:
    """Each value is checked as it is asked for, since the fields decide each other's lengths."""

    text: Text
    positions: dict[str, int]
    """Where in the text each field's name stands."""
    end: int
    """Where the line after `SV` begins."""

    @classmethod
    def of(cls, text: Text) -> Self:
        positions: dict[str, int] = {}
        end = 0
        while token := _TOKEN.search(text.content, end):
            name = token[0].decode(errors="replace")
            end = text.content.index(b"\n", token.end()) + 1
            if name == "SV":
                return cls(text, positions, end)
            if name not in FIELDS or name in positions:
                problem = "is repeated" if name in positions else "is not a field of a LIBSVM model"
                raise ValueError(text.remark(token.start(), problem))
            positions[name] = token.start()
        raise ValueError(f"{text.name}: the model ends before its SV line, so it is cut off")

    def __contains__(self, name: str) -> bool:
        return name in self.positions

    def choice(self, name: str, choices: Collection[str]) -> str:
        (word,) = self._words(name, 1)
        if word not in choices:
            raise self.fault(name, f"is {word!r:.40}, and svmtune reads {', '.join(choices)}")
        return word

    def whole_numbers(self, name: str, count: int, allowed: range) -> list[int]:
        words = self._words(name, count)
        for word in words:
            if not (_WHOLE_NUMBER.fullmatch(word) and int(word) in allowed):
                wanted = f"a whole number from {allowed[0]:,} to {allowed[-1]:,}"
                raise self.fault(name, f"has {word!r:.40} where it needs {wanted}")
        return list(map(int, words))

    def numbers(self, name: str, count: int, *, may_be_infinite: bool = False) -> Floats:
        words = self._words(name, count)
        for word in words:
            if not (is_finite(word) or (may_be_infinite and word in ("inf", "-inf"))):
                raise self.fault(name, f"has {word!r:.40} where it needs a finite number")
        return np.array(list(map(float, words)))

    def fault(self, name: str, problem: str) -> ValueError:
        return ValueError(self.text.remark(self.positions[name], problem))

    def _words(self, name: str, count: int) -> list[str]:
        if name not in self:
            raise ValueError(f"{self.text.name}: the model has no {name} line")
        line = self.text.line_from(self.positions[name]).decode(errors="replace")
        words = line.split(maxsplit=count + 1)[1:]
        if len(words) != count:
            found = "more" if len(words) > count else f"{len(words):,}"
            raise self.fault(name, f"needs {count:,} value{'s' * (count != 1)}, and has {found}")
        return words


def is_finite(word: str) -> bool:
    return is_number(word) and abs(float(word)) < np.inf
