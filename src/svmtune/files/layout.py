"""What a model remembers of its training file, so that it reads and writes others the same way."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from svmtune import limits
from svmtune.labels import Labels, label_problem, plain_spelling, typed_labels
from svmtune.tables.layout import TableLayout

__all__ = ["Layout", "LibsvmLayout", "TableLayout", "layout_from_json"]

FORMAT = "libsvm"


@dataclass(frozen=True)
class LibsvmLayout:
    """How a LIBSVM file numbers its columns and spells its labels."""

    first_index: int  # The index of column 0.
    n_features: int
    spellings: tuple[str, ...] = ()  # One for each label.

    def __post_init__(self) -> None:
        if type(self.first_index) is not int or self.first_index not in (0, 1):
            raise ValueError(f"a layout's first_index must be 0 or 1, not {self.first_index!r}")
        most = limits.MAX_FEATURE_INDEX + 1 - self.first_index
        if type(self.n_features) is not int or not 1 <= self.n_features <= most:
            raise ValueError(
                f"a layout's n_features must be a whole number from 1 to {most:,}, "
                f"not {self.n_features!r}"
            )
        if not isinstance(self.spellings, list | tuple):
            raise ValueError("a layout's spellings must be a list of labels")
        object.__setattr__(self, "spellings", tuple(self.spellings))
        for spelling in self.spellings:
            if problem := label_problem(spelling) if isinstance(spelling, str) else "is not text":
                raise ValueError(f"a layout's spelling {spelling!r:.40} {problem}")
        if len(np.unique(self.labels)) < len(self.spellings):
            raise ValueError("a layout's spellings must each be of a different label")

    @property
    def labels(self) -> Labels:
        """The label that each of the spellings stands for."""
        return typed_labels(self.spellings)

    def spell(self, labels: ArrayLike) -> list[str]:
        """Each label as the file first spelled it, or plainly if the file does not have it."""
        known = dict(zip(self.labels.tolist(), self.spellings, strict=True))
        return [known.get(label) or plain_spelling(label) for label in np.ravel(labels).tolist()]

    def to_json(self) -> dict[str, object]:
        """A dictionary that `json.dumps` can write."""
        return {
            "format": FORMAT,
            "first_index": self.first_index,
            "n_features": self.n_features,
            "spellings": list(self.spellings),
        }

    @classmethod
    def from_json(cls, stored: object) -> Self:
        """The inverse of `to_json`. Anything that it could not have made raises a `ValueError`."""
        match stored:
            case {"format": other} if other != FORMAT:
                raise ValueError(f"the layout's format is {other!r:.40}, not {FORMAT!r}")
            case {"format": _, "first_index": first, "n_features": width, "spellings": spellings}:
                return cls(first, width, spellings)
        raise ValueError("a layout must have a format, first_index, n_features and spellings")


Layout = LibsvmLayout | TableLayout


def layout_from_json(stored: object) -> Layout:
    """The layout whose `to_json` gave this. Anything else raises a `ValueError`."""
    match stored:
        case {"format": "table"}:
            return TableLayout.from_json(stored)
        case {"format": other} if other != FORMAT:
            raise ValueError(f"the layout's format is {other!r:.40}, not 'libsvm' or 'table'")
    return LibsvmLayout.from_json(stored)
