"""What the user says of a table. Messages name an option in backquotes, as in `decimal`."""

from collections.abc import Iterable
from dataclasses import dataclass, fields

CHOICES = {"decimal": (".", ","), "dates": ("day-first", "month-first")}


@dataclass(frozen=True)
class Options:
    target: str | None = None
    drop: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    numeric: tuple[str, ...] = ()
    verbatim: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    groups: str | None = None
    weights: str | None = None
    sheet: str | None = None
    separator: str | None = None
    skip: int = 0
    header: bool | None = None
    decimal: str | None = None
    dates: str | None = None

    def __post_init__(self) -> None:
        for option, choices in CHOICES.items():
            if (value := getattr(self, option)) not in (None, *choices):
                raise ValueError(
                    f"`{option}` must be {choices[0]!r} or {choices[1]!r}, not {value!r}"
                )
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise ValueError(f"`separator` must be one character, not {self.separator!r}")
        if type(self.skip) is not int or self.skip < 0:
            raise ValueError(f"`skip` must be a number of lines, not {self.skip!r}")
        if not isinstance(self.header, bool | None):
            raise ValueError("`header` must be True or False; `skip` passes over lines above it")
        for option, name in self.named_columns():
            if not isinstance(name, str):
                raise TypeError(f"`{option}` takes names of columns as text, not {name!r:.40}")

    def named_columns(self) -> list[tuple[str, str]]:
        """Each column that is named, after the option that names it."""
        single = [(option, getattr(self, option)) for option in ("target", "groups", "weights")]
        return [(option, name) for option, name in single if name is not None] + [
            (option, name)
            for option in ("drop", "categorical", "numeric", "verbatim", "keep")
            for name in getattr(self, option)
        ]

    def given(self) -> list[str]:
        """The options that are not at their defaults."""
        return [field.name for field in fields(self) if getattr(self, field.name) != field.default]

    def refuse(self, options: Iterable[str], reason: str) -> None:
        """Raise if any of these options is given, since it would have no effect."""
        for option in options:
            if option in self.given():
                raise ValueError(f"{reason}; leave out `{option}` ({getattr(self, option)!r})")


def column_names(names: str | Iterable[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)
