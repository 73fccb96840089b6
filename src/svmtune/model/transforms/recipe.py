"""Which transforms a model's parameters call for, and running them in turn."""

from collections.abc import Sequence
from typing import Any

from svmtune.model.transforms.base import Examples, Transform
from svmtune.model.transforms.fences import Fences
from svmtune.model.transforms.ranks import Ranks
from svmtune.model.transforms.scaling import Scaling
from svmtune.model.transforms.weights import Weights
from svmtune.runtime.arrays import Features

SCALES = ("auto", "standard", "range", "quantile")

Recipe = tuple[tuple[type[Transform], Any], ...]
"""Transforms that are not fitted yet, each with its setting. Those that use labels come last."""


def recipe_for(scale: str | None, sharpness: float) -> Recipe:
    steps: Recipe = ((Scaling, scale),)
    if scale == "quantile":
        steps = ((Ranks, None), (Scaling, "auto"))
    elif scale == "auto":
        steps = ((Fences, None), (Scaling, "auto"))
    if sharpness:  # A model file's weights follow a scaling, even one that does nothing.
        return (*steps, (Weights, sharpness))
    return steps if scale else ()


def fit_transforms(
    recipe: Recipe, X: Features, examples: Examples
) -> tuple[tuple[Transform, ...], Features]:
    """The fitted transforms, and what they make of X."""
    transforms = []
    for kind, setting in recipe:
        if not (transform := kind.fit(X, setting, examples)).is_idle:
            transforms.append(transform)
            X = transform.apply(X)
    return tuple(transforms), X


def transformed(X: Features, transforms: Sequence[Transform]) -> Features:
    for transform in transforms:
        X = transform.apply(X)
    return X
