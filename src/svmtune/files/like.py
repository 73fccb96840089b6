"""What `like=` tells of the training data, whichever kind of object it is given."""

from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from svmtune.files.content import Dataset
from svmtune.files.layout import Layout, LibsvmLayout
from svmtune.labels import Labels


class FittedModel(Protocol):
    @property
    def n_features_in_(self) -> int: ...


@dataclass(frozen=True)
class Training:
    layout: Layout | None  # None for a model that was fitted on arrays or a frame.
    n_features: int
    names: tuple[str, ...]  # The columns of the frame, if it was one.
    labels: Labels | None

    @classmethod
    def of(cls, like: object) -> Self:
        layout = like.layout if isinstance(like, Dataset) else getattr(like, "layout_", like)
        classes = getattr(like, "classes_", None)
        labels = None if classes is None else np.array(np.asarray(classes).tolist())
        if isinstance(layout, LibsvmLayout) and layout.spellings:
            labels = layout.labels
        if isinstance(layout, Layout):
            # A model of LIBSVM's has a layout that is far wider than the features it uses.
            return cls(layout, getattr(like, "n_features_in_", layout.n_features), (), labels)
        if hasattr(like, "n_features_in_"):
            names = tuple(map(str, getattr(like, "feature_names_in_", ())))
            return cls(None, int(like.n_features_in_), names, labels)
        if hasattr(like, "fit"):
            raise ValueError(f"like is a {type(like).__name__} that is not fitted yet")
        raise TypeError(
            f"like must be a Dataset, a layout or a fitted model, not {type(like).__name__}"
        )
