"""From raw rows and parameters to a model, or to predictions for the rows that were held out."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import takewhile

import numpy as np

from svmtune.arrays import Features, Floats, is_sparse
from svmtune.features.fences import Fences, reach_of
from svmtune.features.recipe import Recipe, fit_transforms, transformed
from svmtune.features.transform import Examples, Transform
from svmtune.kernels.kernel import KernelOverflowError
from svmtune.solver.status import Status
from svmtune.svm.backend import Backend, Fold, SolveFailed, WarmStart
from svmtune.svm.data import Data
from svmtune.svm.exact.backend import ExactBackend
from svmtune.svm.log_target import exponentiated, smearing, with_log_target
from svmtune.svm.low_rank.backend import LowRankBackend
from svmtune.svm.model import Model
from svmtune.svm.params import Params
from svmtune.svm.predictions import Predictions
from svmtune.svm.task import Task
from svmtune.workers import Resources

BACKENDS: dict[str, Callable[[Data, Resources], Backend]] = {
    "exact": ExactBackend,
    "low-rank": LowRankBackend,
}
_BYTES_PER_DECISION = 24


class Trainer:
    """Fits the transforms so that nothing leaks, and hands their output to a `Backend`."""

    def __init__(self, data: Data, resources: Resources) -> None:
        self.data, self.resources = data, resources
        self._scaled: dict[Recipe, Features] = {}
        self._parts: dict[Recipe, list[Data]] = {}
        self._backends: dict[tuple[str, type[Task], Recipe], list[Backend]] = {}

    def fit(
        self,
        params: Params,
        start: WarmStart | None = None,
        held_out: Predictions | None = None,
    ) -> Model:
        """On all rows. Probabilities are calibrated on `held_out`, or else on the data's splits."""
        data = replace(self.data, task=self.data.task.posed(params))
        if params.log_target:
            model = self.of_logarithm.fit(self._in_logarithms(params), start)
            return exponentiated(model, self.of_logarithm.data, self.resources.workers)
        if data.whole:
            params = data.task.with_fixed_weights(params, data.whole.totals)
        if params.probability and held_out is None:
            held_out = Predictions.of(self._tested.posed(params), self._decisions(params)[0])
            start = self.warm_start(params)
        self._backends.clear()  # Frees their matrices.

        transforms, X = fit_transforms(params.recipe, data.X, self._examples(data.X, data.task))
        whole = data.whole and data.whole.then(partial(_transformed, transforms))
        if whole and (Fences, None) in params.recipe:  # They have seen only the sample.
            whole = whole.then(partial(_clipped, reach_of(X)))
        backend = BACKENDS[params.solver](replace(data, X=X, whole=whole), self.resources)
        function, support, report = backend.fit(params.settled(X, data.n_features), start)
        calibration = held_out.calibration() if params.probability and held_out else None
        vectors = data.X[support] if transforms else function.vectors
        if narrowing := data.narrowing:
            power = function.kernel.distance_power or 2
            transforms = (replace(narrowing, power=power), *transforms)
            vectors = narrowing.widened_rows(vectors)
        if (
            not calibration
        ):  # Otherwise the threshold is the output's, and spares the probabilities.
            function = replace(function, intercepts=function.intercepts - params.threshold)
        return Model(
            transforms,
            function,
            data.task.output(params, calibration),
            data.whole.positions(data.rows[support]) if data.whole else data.rows[support],
            vectors,
            report,
            data.layout,
            data.columns,
        )

    def cross_predict(self, params: Params) -> tuple[Predictions, list[Fold]]:
        """Predictions for each split's test rows in turn, and how each split's solve went."""
        if params.log_target:
            self._backends.clear()  # Frees their matrices.
            logs, folds = self.of_logarithm.cross_predict(self._in_logarithms(params))
            with np.errstate(over="ignore"):
                values = np.exp(logs.decisions + smearing(logs.task, logs.decisions))
            return Predictions.of(self._tested, values), folds
        decisions, folds = self._decisions(params)
        return Predictions.of(self._tested, decisions, params), folds

    def _decisions(self, params: Params) -> tuple[Floats, list[Fold]]:
        params, tested = params.settled(self.scaled(params), self.data.n_features), self._tested
        self._check_room(params)
        try:
            by_backend = self.resources.workers.map(
                lambda backend: backend.cross_predict(params), self.backends(params)
            )
        except KernelOverflowError as error:
            raise SolveFailed(str(error)) from None
        folds = [fold for folds in by_backend for fold in folds]
        if any(fold.status is Status.UNBOUNDED for fold in folds):
            raise SolveFailed(tested.why_unbounded.format(kernel=params.formula.name))
        decisions = np.concatenate([fold.decisions for fold in folds])
        if not np.isfinite(decisions).all():
            raise SolveFailed("The solve overflowed. Scale the features, or lower C.")
        return decisions, folds

    def warm_start(self, params: Params) -> WarmStart | None:
        """For a `fit` on these rows or on more, if the solutions at hand are of these features."""
        if params.log_target:
            return self.of_logarithm.warm_start(self._in_logarithms(params))
        if backends := self._backends.get(self._key(params)):
            return backends[-1].warm_start(
                params.settled(self.scaled(params), self.data.n_features)
            )
        return None

    def scaled(self, params: Params) -> Features:
        """All rows, after the transforms that use no labels."""
        if (recipe := _label_free(params.recipe)) not in self._scaled:
            examples = replace(self._examples(self.data.X, self.data.task), task=None)
            self._scaled[recipe] = fit_transforms(recipe, self.data.X, examples)[1]
        return self._scaled[recipe]

    def backends(self, params: Params) -> list[Backend]:
        """Only the latest recipe's are kept, since each holds two matrices."""
        if (key := self._key(params)) not in self._backends:
            self._backends.clear()
            if params.recipe not in self._parts:
                self._parts = {params.recipe: self._transformed_for_splits(params)}
            parts = [
                replace(part, task=part.task.posed(params)) for part in self._parts[params.recipe]
            ]
            share = replace(self.resources, memory=self.resources.memory // len(parts))
            self._backends[key] = [BACKENDS[params.solver](part, share) for part in parts]
        return self._backends[key]

    def _check_room(self, params: Params) -> None:
        """Only probabilities need every pair's decision on every held-out row."""
        task = self._tested.posed(params)
        needed = _BYTES_PER_DECISION * len(task.y) * task.n_problems
        if (
            params.probability
            and task.is_paired
            and not task.folds_share_matrix
            and task.n_groups > 2
            and needed > self.resources.memory
        ):
            raise ValueError(
                f"Probabilities for the {task.n_problems:,} pairs of classes need "
                f'{needed / 2**20:,.0f} MB, which is over the memory limit. Use multi_class="ovr", '
                "or raise memory_limit."
            )

    def _key(self, params: Params) -> tuple[str, type[Task], Recipe]:
        return params.solver, type(self.data.task.posed(params)), params.recipe

    @cached_property
    def of_logarithm(self) -> "Trainer":
        return Trainer(with_log_target(self.data), self.resources)

    def _in_logarithms(self, params: Params) -> Params:
        ratio = self.of_logarithm.data.task.unit / self.data.task.unit
        return replace(params, log_target=False, tol=params.tol * ratio)

    def _transformed_for_splits(self, params: Params) -> list[Data]:
        """All splits share one set of rows, unless a split's transforms must not see its test rows.

        That holds for a transform that uses labels, and for any that would see a series' future.
        """
        data = replace(self.data, whole=None)
        in_time_order = all(split.train.max() < split.test.min() for split in data.splits)
        X = data.X if in_time_order else self.scaled(params)
        own = params.recipe[0 if in_time_order else len(_label_free(params.recipe)) :]
        if not own:
            return [replace(data, X=X)]

        def for_split(place: int) -> Data:
            split = data.splits[place]
            transforms, _ = fit_transforms(own, X[split.train], examples[place])
            whole = replace(data, X=transformed(X, transforms), splits=[split])
            return whole.take(np.union1d(split.train, split.test))

        examples = self._examples_by_split
        return self.resources.workers.map(for_split, range(len(data.splits)))

    def _examples(self, X: Features, task: Task) -> Examples:
        return Examples(X, task, self.resources.workers, task.uneven_weights)

    @cached_property
    def _examples_by_split(self) -> list[Examples]:
        X, task = self.data.X, self.data.task
        return [
            self._examples(X[split.train], task.take(split.train)) for split in self.data.splits
        ]

    @cached_property
    def _tested(self) -> Task:
        return self.data.tested()


def _transformed(transforms: Sequence[Transform], data: Data) -> Data:
    return replace(data, X=transformed(data.X, transforms))


def _clipped(reach: float, data: Data) -> Data:
    if not is_sparse(X := data.X):
        return replace(data, X=X.clip(-reach, reach))
    return replace(data, X=X.minimum(reach).maximum(-reach))


def _label_free(recipe: Recipe) -> Recipe:
    return tuple(takewhile(lambda step: not step[0].uses_labels, recipe))
