"""Decision values for rows that were held out, with the features prepared so that nothing leaks."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from svmtune.arrays import Features, Floats
from svmtune.features.recipe import Recipe, fit_transforms, recipe_for, transformed
from svmtune.features.transform import Examples
from svmtune.kernels.streamed import KernelOverflowError
from svmtune.solver.problem import Expansion, Status
from svmtune.svm.settings import Settings
from svmtune.svm.training import Resources, unbounded_reason
from svmtune.tuning.fold_solver import FoldResult, FoldSolver
from svmtune.tuning.sample import Sample

Preparation = tuple[str | None, float]
"""A scaling method and a sharpness."""


class SolveFailed(ValueError):
    """One candidate has no model. A search goes on without it."""


@dataclass(frozen=True)
class HeldOutSolver:
    """Decision values for every split's test rows, at any parameters."""

    sample: Sample
    fixed: Mapping[str, Any]
    """The estimator's parameters, which a candidate's override."""
    resources: Resources
    slack: float = 1.0
    """The folds are solved to this many times the estimator's tolerance."""
    _scaled: dict[str | None, Features] = field(default_factory=dict)
    _solvers: dict[Preparation, list[FoldSolver]] = field(default_factory=dict)

    def solve(self, params: Mapping[str, Any]) -> list[FoldResult]:
        settings = self._settings(params)
        try:
            by_solver = self.resources.workers.map(
                lambda solver: solver.solve_folds(settings), self._solvers_for(params)
            )
        except KernelOverflowError as error:
            raise SolveFailed(str(error)) from None
        folds = [fold for folds in by_solver for fold in folds]
        if any(fold.status is Status.UNBOUNDED for fold in folds):
            raise SolveFailed(unbounded_reason(self.sample.task, settings.kernel))
        if not all(np.isfinite(fold.decisions).all() for fold in folds):
            raise SolveFailed("The solve overflowed. Scale the features, or lower C.")
        return folds

    def decisions(self, params: Mapping[str, Any]) -> Floats:
        return np.concatenate([fold.decisions for fold in self.solve(params)])

    def guesses(
        self, params: Mapping[str, Any], deadline: float = math.inf
    ) -> list[Expansion] | None:
        """For the final fit, if the solutions at hand are of these features."""
        solvers = self._solvers.get(self._preparation(params))
        return (
            solvers[-1].guesses(self._settings(params), self.fixed["tol"], deadline)
            if solvers
            else None
        )

    def scaled(self, scale: str | None) -> Features:
        if scale not in self._scaled:
            self._scaled[scale] = self._fit(
                recipe_for(scale, 0), Examples(self.sample.X, None, self.resources.workers)
            )
        return self._scaled[scale]

    def _solvers_for(self, params: Mapping[str, Any]) -> list[FoldSolver]:
        """Only the latest preparation's are kept, since each holds two matrices."""
        preparation = self._preparation(params)
        if preparation not in self._solvers:
            self._solvers.clear()
            self._solvers[preparation] = self._prepare(*preparation)
        return self._solvers[preparation]

    def _prepare(self, scale: str | None, sharpness: float) -> list[FoldSolver]:
        """One solver for all folds, unless a fold's features must not see its test rows.

        Feature weights learn from labels, and a time series' scaler would see the future.
        """
        sample, tol = self.sample, self.slack * self.fixed["tol"]
        own_scaler = scale is not None and all(
            split.train.max() < split.test.min() for split in sample.splits
        )
        if not own_scaler and not sharpness:
            return [FoldSolver(replace(sample, X=self.scaled(scale)), self.resources, tol)]

        share, solvers = (
            replace(self.resources, memory=self.resources.memory // len(sample.splits)),
            [],
        )
        for examples, split in zip(self._examples, sample.splits, strict=True):
            recipe = recipe_for(scale, sharpness)
            X = sample.X if own_scaler else self.scaled(scale)
            X = transformed(
                X,
                fit_transforms(recipe if own_scaler else recipe[-1:], X[split.train], examples)[0],
            )
            part = replace(sample, X=X, splits=[split]).take(np.union1d(split.train, split.test))
            solvers.append(FoldSolver(part, share, tol))
        return solvers

    @cached_property
    def _examples(self) -> list[Examples]:
        sample, workers = self.sample, self.resources.workers
        return [
            Examples(sample.X[each.train], sample.task.take(each.train), workers)
            for each in sample.splits
        ]

    def _fit(self, recipe: Recipe, examples: Examples) -> Features:
        return fit_transforms(recipe, examples.X, examples)[1]

    def _preparation(self, params: Mapping[str, Any]) -> Preparation:
        return params.get("scale", self.fixed["scale"]), params.get(
            "sharpness", self.fixed["sharpness"]
        )

    def _settings(self, params: Mapping[str, Any]) -> Settings:
        return Settings.of({**self.fixed, **params}, self.scaled(self._preparation(params)[0]))
