"""From raw rows and parameters to a model, or to predictions for the rows that were held out."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import takewhile

import numpy as np

from svmtune.model.kernels import KernelOverflowError
from svmtune.model.model import Model, Status
from svmtune.model.output import Values
from svmtune.model.transforms import Examples, Transform, transformed
from svmtune.model.transforms.fences import Fences, reach_of
from svmtune.model.transforms.ranks import Embedding
from svmtune.model.transforms.scaling import Weights
from svmtune.runtime.arrays import Features, Floats, is_sparse
from svmtune.runtime.threads import Resources, Workers, start_resources
from svmtune.solver.evaluator import CompiledEvaluator
from svmtune.training.backend import Backend, Fold, SolveFailed, WarmStart
from svmtune.training.data import Data, TrainingRows
from svmtune.training.exact import ExactBackend
from svmtune.training.low_rank import LowRankBackend
from svmtune.training.params import Params, Recipe
from svmtune.training.predictions import Predictions
from svmtune.training.scores import scored_columns, with_scores
from svmtune.training.task import Regression, Task

# An error of more than this, in the logarithm, is a stray and would swamp the mean.
_LARGEST_ERROR = 3.0
_ENOUGH_ROWS = 4000

BACKENDS: dict[str, Callable[[Data, Resources], Backend]] = {
    "exact": ExactBackend,
    "low-rank": LowRankBackend,
}
_BYTES_PER_DECISION, _BYTES_PER_MATRIX_ENTRY = 24, 8
_MOST_IDLE_BYTES = 2**28
_MOST_BYTES_FOR_ALL_SPLITS = 2**31


def fit_transforms(
    recipe: Recipe, X: Features, examples: TrainingRows
) -> tuple[tuple[Transform, ...], Features]:
    """The fitted transforms, and what they make of X. Only one that `uses_labels` sees them."""
    transforms = []
    for kind, setting in recipe:
        fit: Callable[..., Transform] = _compiled_fit(kind) or kind.fit
        transform = fit(X, setting, examples if kind.uses_labels else Examples(examples.weights))
        if not transform.is_idle:
            transforms.append(transform)
            X = transform.apply(X)
    return tuple(transforms), X


def _compiled_fit(kind: type[Transform]) -> Callable[..., Transform] | None:
    """The model package holds no compiled code, so a transform that needs some is fitted here."""
    if not kind.uses_labels:  # A plain fit is spared these imports.
        return None
    from svmtune.training.metric import fit_embedding
    from svmtune.training.trees import fit_weights

    return {Weights: fit_weights, Embedding: fit_embedding}.get(kind)


def with_log_target(data: Data) -> Data:
    return data.mapped(_in_logarithms)


def _in_logarithms(data: Data) -> Data:
    y = data.task.y
    if y.min() <= 0:
        raise ValueError(
            f"log_target=True needs a positive target; row {data.rows[y.argmin()]} has {y.min():g}."
        )
    return replace(data, task=Regression(np.log(y), data.task.weights))


def smearing(logarithms: Task, decisions: Floats) -> float:
    """What to add to the decisions so that their exponential is a mean, and not a median (Duan)."""
    errors = (logarithms.y - decisions[:, 0]).clip(max=_LARGEST_ERROR)
    return float(np.log(np.average(np.exp(errors), weights=logarithms.weights)))


def exponentiated(model: Model, data: Data, workers: Workers) -> Model:
    """From a model of these rows' logarithms to one of their targets."""
    rows, function = slice(None, None, len(data) // _ENOUGH_ROWS + 1), model.function
    X = data.narrowing.widened_rows(data.X[rows]) if data.narrowing else data.X[rows]
    # A precomputed X has lost the columns of the rows of weight zero.
    decisions = replace(model, support=np.searchsorted(data.rows, model.support)).decide(
        X, CompiledEvaluator(workers)
    )
    intercepts = function.intercepts + smearing(data.task.take(rows), decisions)
    function = replace(function, intercepts=intercepts)
    return replace(model, function=function, output=Values(is_logarithm=True))


def train(
    data: Data, params: Params, n_jobs: int | None = None, memory_limit: float | str | None = None
) -> Model:
    """One SVM on all rows. For probabilities, the data must have its splits."""
    with start_resources(n_jobs, memory_limit) as resources:
        return Trainer(data, resources).fit(params)


class Trainer:
    """Fits the transforms, and hands their output to a `Backend`. No fold sees its test labels."""

    def __init__(self, data: Data, resources: Resources) -> None:
        self.data, self.resources = data, resources
        self._scored: dict[tuple[tuple[str, ...], int | None], Data] = {}
        """By the columns, and the place of the split that their scores were fitted on."""
        self._scaled: dict[tuple[tuple[str, ...], Recipe], Features] = {}
        self._examples_of_splits: dict[tuple[tuple[str, ...], int], TrainingRows] = {}
        self._transforms: dict[tuple[Recipe, int], tuple[Transform, ...]] = {}
        """By the recipe, and the place of the split that they were fitted on."""
        self._backends: dict[tuple[str, type[Task], Recipe], dict[int | None, Backend]] = {}
        """By the place of their split, or under None if one serves all splits."""

    def fit(
        self,
        params: Params,
        start: WarmStart | None = None,
        held_out: Predictions | None = None,
    ) -> Model:
        """Fit on all rows. Probabilities are calibrated on `held_out`, or on the data's splits."""
        if params.log_target:
            model = self.of_logarithm.fit(self._in_logarithms(params), start)
            logs = self.of_logarithm._with_scores(params, None)
            return exponentiated(model, logs, self.resources.workers)
        data = replace(
            self._with_scores(params, None), task=self.data.task.with_class_scheme(params)
        )
        if data.all_rows:
            params = data.task.with_fixed_weights(params, data.all_rows.totals)
        if params.probability and held_out is None:
            held_out = Predictions.of(
                self._tested.with_class_scheme(params), self._decisions(params, None)[0]
            )
            start = self.warm_start(params)
        self._backends.clear()  # Frees their matrices.

        transforms, X = fit_transforms(params.recipe, data.X, self._examples(data.X, data.task))
        all_rows = data.all_rows and data.all_rows.then(partial(_transformed, transforms))
        if all_rows and (Fences, None) in params.recipe:  # The fences saw only the sample.
            all_rows = all_rows.then(partial(_clipped, reach_of(X)))
        backend = BACKENDS[params.solver](replace(data, X=X, all_rows=all_rows), self.resources)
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
            n_inputs=data.n_given if data.is_precomputed else data.n_features,
        )

    def cross_predict(
        self, params: Params, n_splits: int | None = None
    ) -> tuple[Predictions, list[Fold]]:
        """Predictions for each split's test rows in turn, and how each split's solve went.

        `n_splits` limits it to the first splits.
        """
        if params.log_target:
            self._backends.clear()  # Frees their matrices.
            logs, folds = self.of_logarithm.cross_predict(self._in_logarithms(params), n_splits)
            with np.errstate(over="ignore"):
                decisions = np.exp(logs.decisions + smearing(logs.task, logs.decisions))
        else:
            decisions, folds = self._decisions(params, n_splits)
        if params.threshold and not params.probability:
            decisions -= params.threshold
        tested = self._tested if n_splits is None else self._tested.take(slice(len(decisions)))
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
        if not np.isfinite(decisions).all():
            raise SolveFailed("The solve overflowed. Scale the features, or lower C.")
        return decisions, folds

    def warm_start(self, params: Params) -> WarmStart | None:
        """A start for a `fit` on these rows or on more, if a solution on these features is kept."""
        if params.log_target:
            return self.of_logarithm.warm_start(self._in_logarithms(params))
        backends = self._backends.get(self._key(params), {})
        if backend := backends.get(None) or backends.get(len(self.data.splits) - 1):
            return backend.warm_start(
                params.with_numeric_gamma(self.scaled(params), self.data.n_features)
            )
        return None

    def scaled(self, params: Params) -> Features:
        """All rows, after the transforms that use no labels."""
        if (
            key := (scored_columns(self.data, params), _label_free(params.recipe))
        ) not in self._scaled:
            X = self._with_scores(params, None).X
            self._scaled[key] = fit_transforms(key[1], X, self._examples(X, self.data.task))[1]
        return self._scaled[key]

    def uses_labels(self, params: Params) -> bool:
        """Whether the features do, so that each split has its own."""
        return params.uses_labels or bool(scored_columns(self.data, params))

    def _with_scores(self, params: Params, place: int | None) -> Data:
        """The data with any scores of its columns, learned from one split or from all rows."""
        if not (names := scored_columns(self.data, params)):
            return self.data
        if (names, place) not in self._scored:
            data = self.data if place is None else replace(self.data, all_rows=None)
            train = np.arange(len(data)) if place is None else data.splits[place].train
            self._scored[names, place] = with_scores(data, names, train, self.resources.workers)
        return self._scored[names, place]

    def _backends_for(self, params: Params) -> dict[int | None, Backend]:
        """This recipe's backends. The last recipe's are kept too, if their matrices are small."""
        if (key := self._key(params)) not in self._backends:
            is_small = self._bytes_of_splits < min(self.resources.memory // 4, _MOST_IDLE_BYTES)
            self._backends = dict(list(self._backends.items())[-1:] * is_small) | {key: {}}
        return self._backends[key]

    def _new_backend(self, params: Params, place: int | None, n_sharing: int) -> Backend:
        task = self.data.task.with_class_scheme(params)
        data = replace(self._with_scores(params, place), task=task, all_rows=None)
        X = self.scaled(params) if self._shares_scaling(params) else data.X
        if place is None:
            return BACKENDS[params.solver](replace(data, X=X), self.resources)
        split, key = data.splits[place], (params.recipe, place)
        if key not in self._transforms:
            recipe = self._fitted_in_each_split(params)
            # Every recipe gets the same examples, which keep the importances of their trees.
            examples = self._examples_of_splits.setdefault(
                (scored_columns(self.data, params), place),
                self._examples(data.X[split.train], task.take(split.train)),
            )
            self._transforms[key] = fit_transforms(recipe, X[split.train], examples)[0]
        data = replace(data, X=transformed(X, self._transforms[key]), splits=[split])
        share = replace(self.resources, memory=self.resources.memory // n_sharing)
        return BACKENDS[params.solver](data.take(np.union1d(split.train, split.test)), share)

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

    def _key(self, params: Params) -> tuple[str, type[Task], Recipe]:
        return params.solver, type(self.data.task.with_class_scheme(params)), params.recipe

    @cached_property
    def of_logarithm(self) -> "Trainer":
        return Trainer(with_log_target(self.data), self.resources)

    def _in_logarithms(self, params: Params) -> Params:
        ratio = self.of_logarithm.data.task.unit / self.data.task.unit
        return replace(params, log_target=False, tol=params.tol * ratio)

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
