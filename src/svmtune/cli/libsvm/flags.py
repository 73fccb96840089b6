"""A command line in LIBSVM's manner: flags that each take the next word, and then files."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self, TypeVar

Value = TypeVar("Value")


@dataclass(frozen=True)
class Flags:
    """Each flag is taken out as it is read, so that whatever is left can be refused."""

    unread: list[tuple[str, str | None]]
    names: list[str]

    @classmethod
    def of(
        cls, words: Sequence[str], switches: Collection[str], optional: Collection[str] = ()
    ) -> Self:
        """`switches` take no value. Nor does an `optional` one, before a flag or the last word."""
        flags, rest = cls([], []), list(words)
        while rest:
            if not (word := rest.pop(0)).startswith("-") or word == "-":
                flags.names.append(word)
            elif word in switches or (word in optional and (len(rest) < 2 or rest[0][:1] == "-")):
                flags.unread.append((word, ""))
            else:
                flags.unread.append((word, rest.pop(0) if rest else None))
        return flags

    def take_all(self, flag: str) -> list[str]:
        values = [value for name, value in self.unread if name == flag]
        self.unread[:] = [(name, value) for name, value in self.unread if name != flag]
        if None in values:
            raise ValueError(f"{flag} needs a value.")
        return [value for value in values if value is not None]

    def take(self, flag: str, read: Callable[[str], Value], default: Value) -> Value:
        """The last value counts. `read` raises a `ValueError` that says what the flag takes."""
        values = [parsed(flag, text, read) for text in self.take_all(flag)]
        return values[-1] if values else default

    def files(self, usage: str) -> list[Path]:
        """The last thing to ask for. `usage` has a word for each file, in brackets if optional."""
        if self.unread:
            flag, _ = self.unread[0]
            raise ValueError(f"The option {flag} is not supported. --help lists those that are.")
        places = usage.split()
        if not sum("[" not in place for place in places) <= len(self.names) <= len(places):
            raise ValueError(f"Give the flags and then {usage}; got {self.names or 'no file'}.")
        return list(map(Path, self.names))


def parsed(flag: str, text: str, read: Callable[[str], Value]) -> Value:
    try:
        return read(text)
    except ValueError as wanted:
        raise ValueError(f"{flag} {text} is not supported: {flag} takes {wanted}.") from None


def number(wanted: str, holds: Callable[[float], bool]) -> Callable[[str], float]:
    def read(text: str) -> float:
        try:
            value = float(text)
        except ValueError:
            raise ValueError(wanted) from None
        if not (math.isfinite(value) and holds(value)):
            raise ValueError(wanted)
        return value

    return read


def one_of(choices: dict[str, Value], wanted: str) -> Callable[[str], Value]:
    def read(text: str) -> Value:
        if text not in choices:
            raise ValueError(wanted)
        return choices[text]

    return read


FINITE = number("a number", lambda value: True)
POSITIVE = number("a positive number", lambda value: value > 0)
NOT_NEGATIVE = number("a number that is at least 0", lambda value: value >= 0)
ON_OR_OFF = one_of({"0": False, "1": True}, "0 or 1")
