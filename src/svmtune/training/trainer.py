"""From raw rows and parameters to a model, or to predictions for the rows that were held out."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import takewhile

import numpy as np

from svmtune.model.kernels import Gaussian, KernelOverflowError, kernel_of
from svmtune.model.model import Model, Status
from svmtune.model.transforms import Examples, Transform, transformed
from svmtune.model.transforms.ranks import Embedding
from svmtune.model.transforms.scaling import Fences, Weights, reach_of
from svmtune.runtime.arrays import Features, Floats, is_sparse
from svmtune.runtime.threads import Resources, Workers, start_resources
from svmtune.solver.evaluator import kernel_product
from svmtune.solver.matrices import SharedKernels
from svmtune.solver.points import Points
from svmtune.training.backend import Backend, Fold, SolveFailed, WarmStart
from svmtune.training.data import Data, TrainingRows
from svmtune.training.exact import ExactBackend
from svmtune.training.least_squares import ExactSquares, LowRankSquares
from svmtune.training.low_rank import LowRankBackend
from svmtune.training.params import Params, Recipe
from svmtune.training.predictions import Predictions
from svmtune.training.scores import scored_columns, with_scores
from svmtune.training.targets import (
    detrended,
    output_for,
    shift_to_mean,
    with_log_target,
    with_output,
)
from svmtune.training.task import Regression, Task

BACKENDS: dict[tuple[str, bool], Callable[[Data, Resources], Backend]] = {
    ("exact", False): ExactBackend,
    ("low-rank", False): LowRankBackend,
    ("exact", True): ExactSquares,
    ("low-rank", True): LowRankSquares,
}
"""By `Params.backend`."""
Learned = tuple[tuple[str, ...], bool]
"""What is learned from the labels before any transform: these columns' scores, and a trend."""

_BYTES_PER_DECISION, _BYTES_PER_MATRIX_ENTRY = 24, 8
_MOST_IDLE_BYTES = 2**28
_MOST_BYTES_FOR_ALL_SPLITS = 2**31


def fit_transforms(recipe: Recipe, X: Features, examples: TrainingRows) -> tuple[Transform, ...]:
    """Each is fitted on what those before it make of X. Only one that `uses_labels` sees them."""
    transforms: list[Transform] = []
    for kind, setting in recipe:
        fit: Callable[..., Transform] = _compiled_fit(kind) or kind.fit
        allowed = examples if kind.uses_labels else Examples(examples.weights)
        if not (transform := fit(transformed(X, transforms), setting, allowed)).is_idle:
            transforms.append(transform)
    return tuple(transforms)


def _compiled_fit(kind: type[Transform]) -> Callable[..., Transform] | None:
    """The model package holds no compiled code, so a transform that needs some is fitted here."""
    if not kind.uses_labels:  # A plain fit is spared these imports.
        return None
    from svmtune.training.importances import fit_weights
    from svmtune.training.metric import fit_embedding

    return {Weights: fit_weights, Embedding: fit_embedding}.get(kind)


def train(
    data: Data, params: Params, n_jobs: int | None = None, memory_limit: float | str | None = None
) -> Model:
    """One SVM on all rows. For probabilities, the data must have its splits."""
    with start_resources(n_jobs, memory_limit) as resources:
        return Trainer(data, resources).fit(params)


def learn_a_small_kernel() -> None:
    """Calls all that a default search compiles but the solver, for `compiling_beside`."""
    X, workers = np.random.default_rng(0).normal(size=(40, 3)), Workers()
    examples = TrainingRows.of(X, Regression(X[:, 0], np.ones(len(X))), workers)
    features = transformed(X, fit_transforms(Params("learned").recipe, X, examples))
    SharedKernels(features, Resources(workers, 2**20)).matrix(kernel_of("learned"))
    points = Points.of(X, None)
    kernel_product(Gaussian(), points, points, examples.task.y.copy(), workers)


class Trainer:
    """Fits the transforms, and hands their output to a `Backend`. No fold sees its test labels."""

    def __init__(self, data: Data, resources: Resources) -> None:
        self.data, self.resources = data, resources
        self._prepared: dict[tuple[Learned, int | None], Data] = {}
        """By what is learned, and the place of the split that it was learned from."""
        self._scaled: dict[tuple[Learned, Recipe], tuple[tuple[Transform, ...], Features]] = {}
        self._examples_of_splits: dict[tuple[Learned, int], TrainingRows] = {}
        self._transforms: dict[tuple[Learned, Recipe, int], tuple[Transform, ...]] = {}
        self._backends: dict[tuple[object, ...], dict[int | None, Backend]] = {}
        """By the place of their split, or under None if one serves all splits."""

    def fit(
        self,
        params: Params,
        start: WarmStart | None = None,
        held_out: Predictions | None = None,
    ) -> Model:
        """Fit on all rows. Probabilities are calibrated on `held_out`, or on the data's splits."""
        if output := output_for(params, self.data.task):
            trainer, plain = self._before_output(params)
            model = trainer.fit(plain, start)
            data = replace(trainer._prepare(plain, None), task=self.data.task)
            return with_output(model, output, data, self.resources.workers)
        data = self._prepare(params, None)
        data = replace(data, task=data.task.with_class_scheme(params))
        if data.all_rows:
            params = data.task.with_fixed_weights(params, data.all_rows.totals)
        if params.probability and held_out is None:
            held_out = Predictions.of(
                self._tested.with_class_scheme(params), self._decisions(params, None)[0]
            )
            start = self.warm_start(params)
        self._backends.clear()  # Frees their matrices.

        scalings, X = self._scaling(params)
        rest = params.recipe[len(_label_free(params.recipe)) :]
        transforms = fit_transforms(rest, X, self._examples(data.X, data.task))
        transforms, X = (*scalings, *transforms), transformed(X, transforms)
        all_rows = data.all_rows and data.all_rows.then(partial(_transformed, transforms))
        if all_rows and (Fences, None) in params.recipe:  # The fences saw only the sample.
            all_rows = all_rows.then(partial(_clipped, reach_of(X)))
        backend = BACKENDS[params.backend](replace(data, X=X, all_rows=all_rows), self.resources)
        function, support, report = backend.fit(
            params.with_numeric_gamma(X, data.n_features), start
        )
        calibration = held_out.calibration() if params.probability and held_out else None
        vectors = data.X[support] if transforms else function.vectors
        if narrowing := data.narrowing:
            power = function.kernel.distance_power or 2
            transforms = (replace(narrowing, power=power), *transforms)
            vectors = narrowing.widened_rows(vectors)
        if not calibration:  # A calibrated output applies the threshold itself.
            function = replace(function, intercepts=function.intercepts - params.threshold)
        return Model(
            transforms,
            function,
            data.task.output(params, calibration),
            data.all_rows.positions(data.rows[support]) if data.all_rows else data.rows[support],
            vectors,
            report,
            data.layout,
            data.columns,
            trend=data.trend,
            n_inputs=data.n_given if data.is_precomputed else data.n_features,
        )

    def cross_predict(
        self, params: Params, n_splits: int | None = None
    ) -> tuple[Predictions, list[Fold]]:
        """Predictions for each split's test rows in turn, and how each split's solve went.

        `n_splits` limits it to the first splits.
        """
        tested = self._tested
        if output := output_for(params, self.data.task):
            trainer, plain = self._before_output(params)
            if trainer is not self:
                self._backends.clear()  # Frees their matrices.
            decisions, folds = trainer._decisions(plain, n_splits)
            shift = shift_to_mean(output, tested.take(slice(len(decisions))), decisions)
            with np.errstate(over="ignore"):
                decisions = output.predict(decisions + shift)[:, None]
        else:
            decisions, folds = self._decisions(params, n_splits)
        if params.threshold and not params.probability:
            decisions -= params.threshold
        tested = tested if n_splits is None else tested.take(slice(len(decisions)))
        return Predictions.of(tested, decisions, params), folds

    def _decisions(self, params: Params, n_splits: int | None) -> tuple[Floats, list[Fold]]:
        params, tested = (
            params.with_numeric_gamma(self.scaled(params), self.data.n_features),
            self._tested,
        )
        self._check_room(params)
        backends, places = self._backends_for(params), list[int | None]([None])
        if self._fitted_in_each_split(params) or self.uses_labels(params):
            places = list(range(len(self.data.splits))[:n_splits])
        # If the splits' own matrices do not all fit, each in turn has the whole memory.
        room = min(self.resources.memory, _MOST_BYTES_FOR_ALL_SPLITS)
        take_turns = (
            self.uses_labels(params) and params.solver == "exact" and self._bytes_of_splits > room
        )

        def solve(place: int | None) -> list[Fold]:
            if take_turns:
                return self._new_backend(params, place, 1).cross_predict(params)
            if place not in backends:
                backends[place] = self._new_backend(params, place, len(self.data.splits))
            return backends[place].cross_predict(params)

        try:
            by_backend = self.resources.workers.map(solve, places, serial=take_turns)
        except KernelOverflowError as error:
            raise SolveFailed(str(error)) from None
        folds = [fold for folds in by_backend for fold in folds][:n_splits]
        if any(fold.status is Status.UNBOUNDED for fold in folds):
            raise SolveFailed(tested.why_unbounded.format(kernel=params.formula.name))
        decisions = np.concatenate([fold.decisions for fold in folds])
        if params.trend:
            decisions += np.concatenate([self._trend_on_test(params, k) for k in range(len(folds))])
        if not np.isfinite(decisions).all():
            raise SolveFailed("The solve overflowed. Scale the features, or lower C.")
        return decisions, folds

    def warm_start(self, params: Params) -> WarmStart | None:
        """A start for a `fit` on these rows or on more, if a solution on these features is kept."""
        if params.log_target:
            return self.of_logarithm.warm_start(self._before_output(params)[1])
        backends = self._backends.get(self._key(params), {})
        if backend := backends.get(None) or backends.get(len(self.data.splits) - 1):
            return backend.warm_start(
                params.with_numeric_gamma(self.scaled(params), self.data.n_features)
            )
        return None

    def scaled(self, params: Params) -> Features:
        """All rows, after the transforms that use no labels."""
        return self._scaling(params)[1]

    def for_final_fit(self) -> "Trainer":
        """A trainer that has none of this one's matrices, and what it learned from all rows."""
        trainer = Trainer(self.data, self.resources)
        trainer._prepared = {key: data for key, data in self._prepared.items() if key[1] is None}
        trainer._scaled = self._scaled
        return trainer

    def _scaling(self, params: Params) -> tuple[tuple[Transform, ...], Features]:
        if (key := (self._learned(params), _label_free(params.recipe))) not in self._scaled:
            X = self._prepare(params, None).X
            transforms = fit_transforms(key[1], X, self._examples(X, self.data.task))
            self._scaled[key] = transforms, transformed(X, transforms)
        return self._scaled[key]

    def task_for(self, params: Params) -> Task:
        """The targets that the SVM itself is given, without any trend."""
        return self._prepare(params, None).task

    def signal_to_noise(self, params: Params) -> float:
        """The ratio of their variances, as the learned kernel finds it on the first two splits."""

        def on_split(place: int) -> Floats:
            self._fitted_on(params, place)
            return self._examples_of_splits[self._learned(params), place].memo["signal to noise"]

        ratios = self.resources.workers.map(on_split, range(len(self.data.splits))[:2])
        return float(np.exp(np.log(ratios).mean()))

    def uses_labels(self, params: Params) -> bool:
        """Whether the features or the targets depend on them, so that each split has its own."""
        return params.uses_labels or any(self._learned(params))

    def _learned(self, params: Params) -> Learned:
        return scored_columns(self.data, params), params.trend

    def _prepare(self, params: Params, place: int | None) -> Data:
        """The data with any scores and without any trend, learned from one split or all rows."""
        if not any(learned := self._learned(params)):
            return self.data
        if (learned, place) not in self._prepared:
            data = self.data if place is None else replace(self.data, all_rows=None)
            train = np.arange(len(data)) if place is None else data.splits[place].train
            data = detrended(data, train) if params.trend else data
            if names := learned[0]:
                data = with_scores(data, names, train, self.resources.workers)
            self._prepared[learned, place] = data
        return self._prepared[learned, place]

    def _trend_on_test(self, params: Params, place: int) -> Floats:
        rows = self.data.splits[place].test
        residuals = self._prepare(params, place).task.y[rows]
        return np.asarray(self.data.task.y[rows] - residuals)[:, None]

    def _before_output(self, params: Params) -> "tuple[Trainer, Params]":
        """The trainer and the parameters that give such an output its decision values."""
        trainer = self.of_logarithm if params.log_target else self
        tol = params.tol * (trainer.data.task.unit / self.data.task.unit)
        return trainer, replace(params, log_target=False, bounded=False, positive=False, tol=tol)

    def _backends_for(self, params: Params) -> dict[int | None, Backend]:
        """This recipe's backends. The last recipe's are kept too, if their matrices are small."""
        if (key := self._key(params)) not in self._backends:
            is_small = self._bytes_of_splits < min(self.resources.memory // 4, _MOST_IDLE_BYTES)
            self._backends = dict(list(self._backends.items())[-1:] * is_small) | {key: {}}
        return self._backends[key]

    def _new_backend(self, params: Params, place: int | None, n_sharing: int) -> Backend:
        data = self._prepare(params, place)
        X = self.scaled(params) if self._shares_scaling(params) else data.X
        data = replace(data, X=X, task=data.task.with_class_scheme(params), all_rows=None)
        if place is None:
            return BACKENDS[params.backend](data, self.resources)
        split = data.splits[place]
        data = replace(data, X=transformed(X, self._fitted_on(params, place)), splits=[split])
        share = replace(self.resources, memory=self.resources.memory // n_sharing)
        used = np.flatnonzero(np.bincount(np.r_[split.train, split.test]))
        return BACKENDS[params.backend](data if len(used) == len(data) else data.take(used), share)

    def _fitted_on(self, params: Params, place: int) -> tuple[Transform, ...]:
        """The transforms that one split has to itself."""
        data, learned = self._prepare(params, place), self._learned(params)
        if (key := (learned, params.recipe, place)) not in self._transforms:
            rows = data.splits[place].train
            X = self.scaled(params) if self._shares_scaling(params) else data.X
            # Every recipe gets the same examples, which keep the features' importances.
            if (learned, place) not in self._examples_of_splits:
                examples = self._examples(data.X[rows], data.task.take(rows))
                self._examples_of_splits[learned, place] = examples
            recipe = self._fitted_in_each_split(params)
            examples = self._examples_of_splits[learned, place]
            self._transforms[key] = fit_transforms(recipe, X[rows], examples)
        return self._transforms[key]

    def _fitted_in_each_split(self, params: Params) -> Recipe:
        shared = _label_free(params.recipe) if self._shares_scaling(params) else ()
        return params.recipe[len(shared) :]

    def _shares_scaling(self, params: Params) -> bool:
        """Not if it would see a series' future, or scores that have seen a split's test rows."""
        return not (self._is_in_time_order or scored_columns(self.data, params))

    @property
    def _bytes_of_splits(self) -> int:
        return _BYTES_PER_MATRIX_ENTRY * len(self.data) ** 2 * len(self.data.splits)

    @cached_property
    def _is_in_time_order(self) -> bool:
        return all(split.train.max() < split.test.min() for split in self.data.splits)

    def _check_room(self, params: Params) -> None:
        """Refuse probabilities if every pair's decision on every held-out row would not fit."""
        task = self._tested.with_class_scheme(params)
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

    def _key(self, params: Params) -> tuple[object, ...]:
        scheme = type(self.data.task.with_class_scheme(params))
        return params.backend, scheme, params.recipe, params.trend

    @cached_property
    def of_logarithm(self) -> "Trainer":
        return Trainer(with_log_target(self.data), self.resources)

    def _examples(self, X: Features, task: Task) -> TrainingRows:
        return TrainingRows.of(X, task, self.resources.workers)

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
