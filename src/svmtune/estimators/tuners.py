"""The SVMs that find their own parameters. docs/api.md describes every parameter and attribute."""

import math
import os
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, OutlierMixin, RegressorMixin, clone
from sklearn.utils import Tags
from sklearn.utils.validation import _num_samples, check_is_fitted

from svmtune.estimators.base_search import BaseSearch, Experiment, NestedScore, delegated, of_best
from svmtune.estimators.display import methods_paragraph, progress_line, summary_table
from svmtune.estimators.fitting import seed_of, warn_of_solve
from svmtune.estimators.folds import with_splits
from svmtune.estimators.inputs import checked_groups, training_data
from svmtune.estimators.permutation import PermutationTest, permutation_test
from svmtune.estimators.svms import (
    BaseSVM,
    ConvergenceWarning,
    Estimator,
    has_probabilities,
    svm_from,
)
from svmtune.estimators.tuner_fitting import fit_detector, fit_tuner, resolve_scoring
from svmtune.export.record import Fitted, Searched
from svmtune.model.model import Model
from svmtune.runtime.arrays import Floats, Labels, Mask
from svmtune.training.params import ClassWeight, Params, choices_in
from svmtune.tuning.merit import choose, finalists, pareto_front, resolve_merit
from svmtune.tuning.trial import Estimate, HeldOutRows

# A permutation test may rotate the rows, whose rounding can send its search another way.
_SAME_SCORE_WITHIN = 0.05


@dataclass(eq=False, repr=False)
class BaseTuner(BaseSearch, Estimator):
    _REPORTED = ("score", "sv_rate", "status", "n_rows")

    kernel: Any = "auto"
    _: KW_ONLY
    method: Any = "mads"
    merit: Any = "parsimony"
    scoring: Any = None
    refit: bool | str = True
    cv: Any = 5
    scale: str | None = "auto"
    space: Mapping[str, Any] | None = None
    start: Mapping[str, Any] | None = None
    effort: str = "auto"
    solver: str = "auto"
    tol: float = 1e-3
    subsample: int | str | None = "auto"
    max_evals: int | None = None
    time_budget: float | None = None
    checkpoint: str | os.PathLike[str] | None = None
    callback: Callable[[dict[str, Any]], object] | None = None
    memory_limit: float | str | None = None
    n_jobs: int | None = None
    client: Any = None
    random_state: Any = 0
    verbose: int = 0

    predict = delegated("predict")
    layout_, columns_ = of_best("layout_"), of_best("columns_")
    coef_, intercept_ = of_best("coef_"), of_best("intercept_")
    feature_importances_ = of_best("feature_importances_")

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Search, and then train on all rows of an array, a sparse matrix or a frame.

        Weights count in both training and scoring. Rows of one group stay in one fold.
        """
        params, inputs = self._parameters(), self._inputs(X, y, sample_weight, groups)
        with self._reporting() as on_trial:
            fitted = fit_tuner(self._KIND, params, inputs, on_trial=on_trial, clock=self._clock)
        assert fitted.search is not None
        self.best_estimator_ = svm_from(self._with_inputs(fitted))
        warn_of_solve(fitted, ConvergenceWarning)
        self._adopt(fitted.search.result)
        self._had_groups = groups is not None
        return self

    def nested_score(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, *, cv: Any = None
    ) -> NestedScore:
        """Estimate the score on new rows, free of the optimism in `best_score_`.

        A copy of this tuner is fitted, scaling and search included, inside each split of `cv`,
        which by default is the tuner's own. This tuner is left as it is.
        """
        params, inputs = self._parameters(), clone(self)._inputs(X, y, sample_weight)
        data = training_data(inputs.svm_for(self._KIND), params, inputs)
        groups, seed = checked_groups(groups, data.n_given), seed_of(self.random_state)
        data, _ = with_splits(data, self.cv if cv is None else cv, seed, X, y, groups)
        steering, *_ = resolve_scoring(self.scoring, self.refit, data.task).values()
        if not all(steering.is_sound_on(data.task.take(split.test)) for split in data.splits):
            raise ValueError(
                f"The outer folds are too small for the score {steering.name}. Use fewer of them."
            )
        experiment = Experiment.of_tuner(self, params, inputs, data)
        return experiment.nested_score(self, experiment.metadata.fit | {"groups": groups})

    def permutation_test(
        self,
        X: Any,
        y: Any,
        groups: Any = None,
        n_permutations: int = 999,
        *,
        sample_weight: Any = None,
    ) -> PermutationTest:
        """Test whether the search beats chance, by running all of it again on permuted labels.

        The result has the `score`, the `null_scores` and the `pvalue`. This tuner is left as it is.
        """
        if groups is None and vars(self).get("_had_groups"):
            raise ValueError(
                "This tuner was fitted with groups, so give the test its groups too. Without them "
                "the p-value would be far too small."
            )
        inputs = clone(self)._inputs(X, y, sample_weight, groups)
        with progress_line(bool(self.verbose), n_permutations) as show:
            return permutation_test(
                self._KIND,
                self._parameters(),
                inputs,
                n_permutations,
                lambda done: show(done, f"{done:,} of {n_permutations:,} permutations"),
            )

    def methods_paragraph(self, test: PermutationTest | None = None) -> str:
        """The search and its result, and any `permutation_test` of it, in words for a paper."""
        if test and not math.isclose(
            test.score, self.best_score_, rel_tol=_SAME_SCORE_WITHIN, abs_tol=0.01
        ):
            raise ValueError(
                f"That test is of another search: it scored {test.score:.4g}, and this one "
                f"{self.best_score_:.4g}. Give it the same rows, weights and groups as `fit`."
            )
        return methods_paragraph(self._record(), vars(test) if test else None)

    def choose(self, merit: Any = None, *, max_support_vectors: int | None = None) -> BaseSVM:
        """Choose again from the points already tried. Returns that point's estimator, unfitted.

        `merit` is as for the constructor, and by default the same: "one-se" gives the smallest
        model within one standard error of the best score. `max_support_vectors` is held against
        the folds' support-vector rate, so the fitted model may have a few more or fewer.
        """
        trials = finalists(self._outcome.trials)
        if max_support_vectors is not None:
            rows = self._svm.shape_fit_[0]
            fewest = pareto_front(trials)[0].sv_rate * rows
            if not fewest <= max_support_vectors:
                raise ValueError(
                    f"No point that was tried has at most {max_support_vectors} support vectors. "
                    f"The fewest is about {math.ceil(fewest)}, and compress can go lower."
                )
            trials = [trial for trial in trials if trial.sv_rate * rows <= max_support_vectors]
        chosen = self._outcome.best
        if merit is not None or chosen not in trials:
            chosen = choose(resolve_merit(self.merit if merit is None else merit), trials)
        svm: BaseSVM = clone(self._svm)
        if chosen is not self._outcome.best:
            # The winner's own choices and any tuned threshold do not carry over to another point.
            undone = {name: getattr(Params, name) for name in choices_in(self.best_params_)}
            if isinstance(self, TunedSVC):
                undone |= {"threshold": 0.0, "class_weight": self.class_weight}
            svm.set_params(**undone | chosen.params)
        return svm

    @property
    def estimate_(self) -> Estimate:
        """The `score` to expect on new rows, with the `low` and `high` ends of a 95% interval.

        Unlike `best_score_`, it is corrected for the search's choice among many points.
        """
        if (estimate := self._outcome.estimate) is None:
            raise AttributeError(
                "This tuner has no estimate_: its search had too few folds or rows for this score, "
                "or it was saved by an earlier release. nested_score gives another estimate."
            )
        return estimate

    @property
    def cv_predictions_(self) -> Labels:
        """The chosen point's prediction for each row, by the fold that held it out.

        If some rows were in no test fold, it is a masked array.
        """
        return self._held_out.by_row(self._held_out.predicted)

    @property
    def _held_out(self) -> HeldOutRows:
        if (held_out := self._outcome.held_out) is None:
            raise AttributeError(
                "This tuner has no held-out predictions: a model file does not keep them, and "
                "nor does a search that ended before it reached all classes. Fit it again."
            )
        return held_out

    @property
    def pareto_front_(self) -> list[dict[str, Any]]:
        """The points that no other beats on both score and size, from the smallest model up.

        Each has its `index` in `cv_results_`, and its `params`, `score` and `sv_rate`.
        """
        return self._searched().pareto_front()

    @property
    def n_support_vectors_(self) -> int:
        """Of the final model, which is trained on all rows."""
        return len(self._svm.support_)

    @property
    def _svm(self) -> BaseSVM:
        svm: BaseSVM = self._best
        return svm

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        """A notebook shows a fitted tuner's summary above scikit-learn's diagram."""
        bundle: dict[str, str] = super()._repr_mimebundle_(**options)
        if "text/html" in bundle and self.__sklearn_is_fitted__():
            bundle["text/html"] = summary_table(self._record()) + bundle["text/html"]
        return bundle

    def _searched(self) -> Searched:
        return Searched(self._KIND, self._parameters(), self._outcome)

    def _record(self) -> Fitted:
        fitted = replace(self._svm._record(), search=self._searched())
        return fitted.with_model(layout=self.layout_) if "layout_" in vars(self) else fitted


@dataclass(eq=False, repr=False, kw_only=True)
class TunedSVC(ClassifierMixin, BaseTuner):  # type: ignore[misc]
    """A support vector classifier that scales its features and finds its kernel and parameters.

    A `y` with several columns of 0 and 1 is multi-label. All labels then share the parameters.
    """

    _KIND = "TunedSVC"

    class_weight: ClassWeight = None
    probability: bool = False
    tune_threshold: bool = False
    multi_class: str = "auto"

    score = BaseTuner.score  # The mixin's would ignore `scoring`.
    decision_function = delegated("decision_function")
    predict_proba = delegated("predict_proba", has_probabilities)
    predict_log_proba = delegated("predict_log_proba", has_probabilities)
    classes_ = of_best("classes_")

    def predict_set(self, X: Any, coverage: float = 0.9) -> Mask:
        """For each row and each of `classes_`, whether that class is in the row's conformal set.

        The sets hold the true class of about this share of new rows.
        """
        return self._svm._ask(partial(Model.predict_set, coverage=coverage), X)

    @property
    def cv_decisions_(self) -> Floats:
        """The decision values behind `cv_predictions_`, in the shape of `decision_function`."""
        decisions = self._held_out.decisions
        assert decisions is not None
        return self._held_out.by_row(decisions)

    @property
    def threshold_(self) -> float:
        """What `tune_threshold` took off the decision values. It is part of the model."""
        return float(self._svm.threshold)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class TunedSVR(RegressorMixin, BaseTuner):  # type: ignore[misc]
    """Support vector regression that scales its features and finds C, gamma and epsilon.

    The search works in units of the target's standard deviation, so the target needs no scaling.
    """

    _KIND = "TunedSVR"

    score = BaseTuner.score  # The mixin's would ignore `scoring`.

    def predict_interval(self, X: Any, coverage: float = 0.9) -> Floats:
        """The ends of each row's conformal interval, of shape (rows, 2).

        The intervals hold the true value of about this share of new rows.
        """
        return self._svm._ask(partial(Model.predict_interval, coverage=coverage), X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


@dataclass(eq=False, repr=False)
class TunedOneClassSVM(OutlierMixin, Estimator):  # type: ignore[misc]
    """Finds outliers without labels, and flags the share `contamination` of clean new rows."""

    _KIND = "TunedOneClassSVM"
    kernel = "rbf"

    contamination: float = 0.05
    _: KW_ONLY
    scale: str | None = "auto"
    memory_limit: float | str | None = None
    n_jobs: int | None = None
    random_state: Any = 0

    predict, decision_function = delegated("predict"), delegated("decision_function")
    score_samples, offset_ = delegated("score_samples"), of_best("offset_")

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None) -> Self:
        """Train on an array, a sparse matrix or a frame. `y` is ignored."""
        inputs = self._inputs(X, np.ones(_num_samples(X)), sample_weight, groups)
        fitted = fit_detector(self._parameters(), inputs)
        self.best_estimator_ = svm_from(self._with_inputs(fitted))
        return self

    @property
    def _best(self) -> BaseSVM:
        check_is_fitted(self, "best_estimator_")
        return self.best_estimator_

    def _record(self) -> Fitted:
        return self._best._record()


TUNERS: dict[str, type[BaseTuner]] = {"TunedSVC": TunedSVC, "TunedSVR": TunedSVR}


def estimator_from(fitted: Fitted) -> BaseSVM | BaseTuner:
    """The fitted estimator of a record: a tuner if it has a search, and otherwise an SVM."""
    if fitted.search is None:
        return svm_from(fitted)
    tuner = TUNERS[fitted.search.kind](**fitted.search.params)
    tuner.best_estimator_, tuner._result = svm_from(fitted), fitted.search.result
    tuner._show_inputs(fitted.model)
    return tuner
