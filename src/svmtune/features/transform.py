"""One step between raw rows and the rows that a kernel sees."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Self

from svmtune.arrays import Features, Floats

if TYPE_CHECKING:
    from svmtune.workers import Workers

Plane = tuple[Floats, Floats]
"""Linear functions of the features: weights of shape (functions, features), and intercepts."""


@dataclass(frozen=True)
class Examples:
    """The rows that a transform is fitted on, as they were before any transform."""

    X: Features
    task: Any
    """Their `Task`. Only a transform that `uses_labels` may look at it."""
    workers: Workers
    weights: Floats | None = None
    """The rows' own, if they differ."""
    memo: dict[Any, Any] = field(default_factory=dict)
    """Outlives one fit, for costly findings that do not depend on a transform's setting."""


class Transform(ABC):
    """A frozen dataclass of the arrays that it has learned, which a model file stores by name."""

    kind: ClassVar[str]
    """Its name in a model file."""
    uses_labels: ClassVar[bool] = False
    """If so, a cross-validation fits it again in each fold."""
    is_affine: ClassVar[bool] = False
    """Whether it only shifts and stretches each feature. If so, it has `plane_before`."""

    @classmethod
    @abstractmethod
    def fit(cls, X: Any, setting: Any, examples: Any) -> Self:
        """`X` is the `Examples`' rows after the earlier transforms, or for a layout a table."""

    @abstractmethod
    def apply(self, X: Any) -> Features:
        """Dense and sparse rows give the same values, and sparse rows stay sparse."""

    @property
    def is_idle(self) -> bool:
        """Whether it found nothing to do, and so is left out of the model."""
        return False

    def width_after(self, width: int) -> int:
        return width

    def plane_before(self, plane: Plane) -> Plane:
        """A plane on its output, as one on its input."""
        raise NotImplementedError
