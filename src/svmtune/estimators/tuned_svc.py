"""The classifier that finds its own parameters."""

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.metaestimators import available_if

from svmtune.estimators.bare.tuned_svc import BareTunedSVC
from svmtune.estimators.inputs import training_data
from svmtune.estimators.outputs import MultiLabelSVC, has_several_outputs, labels_data
from svmtune.estimators.svc import SVC, has_probabilities
from svmtune.estimators.tuned import BaseTuner
from svmtune.runtime.arrays import Floats
from svmtune.training.data import Data


class TunedSVC(ClassifierMixin, BaseTuner, BareTunedSVC):  # type: ignore[misc]
    """A support vector classifier that scales its features and finds its kernel and parameters.

    A `y` with several columns of 0 and 1 is multi-label. All labels then share the parameters.

    Parameters
    ----------
    kernel : "auto", or a name or a function as for `SVC`, or a list of them
        "auto" lets the search choose. A named kernel is kept.
    method : {"mads", "coordinate", "gps", "grid"} or a method from `svmtune.search`
    merit : "parsimony", "one-se", "psi0" to "psi4", `Parsimony`, `Psi` or f(score, sv_rate)
        How the score is weighed against the share of rows that are support vectors.
    scoring : str, scorer, list, dict or None
        As in `GridSearchCV`. None is accuracy.
    refit : bool or str
        Of several scores, the one that steers; by default the first. A model is always fitted.
    cv : int, splitter or list of splits
        A number gives shuffled, stratified folds.
    scale : {"auto", "standard", "range", None}
        Learned once from all rows, without their labels, and stored in the model.
    space : dict, optional
        For any parameter, a `Range`, a list of values or one fixed value. The others get wide
        ranges around a centre taken from the data.
    start : dict, optional
        A point to try first, such as an earlier `best_params_`.
    class_weight : dict, "balanced" or None
    probability : bool
        Calibrate on the held-out decision values. All scores then describe the calibrated model.
    tune_threshold : bool
        For two classes: move the final model's boundary to where the held-out score is best.
    multi_class : {"auto", "ovo", "ovr"}
        As for `SVC`. "auto" is "ovo" for up to 256 classes, and lets the search try both.
    solver : {"auto", "exact", "low-rank"}
        As for `SVC`. "auto" is exact, unless that would pass half a minute or the budget.
    effort : {"auto", "standard", "thorough"}
        "auto" seeks the best model, by racing the kinds that are likely to pay. "standard" searches
        one plain kernel, and so does "auto" if you name a kernel, one of its parameters, the grid
        or a merit of the paper's. "thorough" tries everything that the other parameters allow.
    tol : float
        The solver's tolerance.
    subsample : "auto", int or None
        Explore on this many rows, and then check on more. "auto" is 3,000, for data of over 6,000
        rows. None is all rows, or up to 64,000 for the low-rank solver. The final fit has all.
    max_evals, time_budget : optional
        The most points to try, and the most seconds for the whole of `fit`.
    checkpoint : path, optional
        A file that records each evaluation, from which the same call resumes.
    callback : function, optional
        Gets a dict of `params`, `score`, `sv_rate`, `status` and `n_rows` after each point. It may
        raise `StopIteration` to end the search there.
    memory_limit : float, str or None
        Bytes for kernel values, or a size such as "2GB". None is half of what is free.
    n_jobs : int or None
        Threads. None is every core that this process may use. It never changes the result.
    client : dask.distributed.Client or a scheduler's address, optional
        Its workers evaluate the points. If X is a Dask collection, they make the final fit instead.
    random_state : int, RandomState or None
        Seeds the folds and the search.

    Attributes
    ----------
    best_estimator_ : SVC
        Trained on all rows. It takes raw rows.
    best_params_, best_score_, best_index_, cv_results_, n_splits_
        As in `GridSearchCV`. `best_params_` applies to the scaled features.
    best_score_error_, diagnostics_, feature_importances_, threshold_
    pareto_front_, n_evals_, n_support_vectors_, stop_reason_
    """

    score = BaseTuner.score  # The mixin's would ignore `scoring`.

    @available_if(has_probabilities)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Floats:
        """The probability of each class in `classes_`, for each raw row."""
        return np.asarray(self._best.predict_proba(X))

    @available_if(has_probabilities)  # type: ignore[untyped-decorator]
    def predict_log_proba(self, X: Any) -> Floats:
        """The logarithm of `predict_proba`."""
        return np.asarray(self._best.predict_log_proba(X))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _read(self, X: Any, y: Any, sample_weight: Any) -> Data:
        read = labels_data if has_several_outputs(y) else training_data
        return read(self, X, y, sample_weight)

    def _template(self, has_several_outputs: bool) -> SVC:
        kind = MultiLabelSVC if has_several_outputs else SVC
        return kind(class_weight=self.class_weight, probability=self.probability)
