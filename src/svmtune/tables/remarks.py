"""What the reader has to tell of a table: notes for a summary, and warnings of surprises."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

MAX_QUOTED_CHARACTERS = 40
MAX_LISTED = 8

Role = Literal["file", "target", "groups", "weights", "number", "date", "category", "left out"]


@dataclass(frozen=True)
class Note:
    """What was done with a column or, if `column` is None, with the file."""

    column: str | None
    role: Role
    text: str

    def __str__(self) -> str:
        return self.text if self.column is None else f"{self.column}: {self.text}"


@dataclass
class Remarks:
    notes: list[Note] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def note(self, text: str, column: str | None = None, role: Role = "file") -> None:
        self.notes.append(Note(column, role, text))

    def warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)


def quoted(cell: str) -> str:
    is_long = len(cell) > MAX_QUOTED_CHARACTERS
    return repr(cell[:MAX_QUOTED_CHARACTERS] + "..." * is_long)


def listed(cells: Sequence[str]) -> str:
    more = f" and {len(cells) - MAX_LISTED:,} more" if len(cells) > MAX_LISTED else ""
    return ", ".join(map(quoted, cells[:MAX_LISTED])) + more


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
