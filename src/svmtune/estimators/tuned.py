"""The base of the two public tuners: a nested score, and choosing again."""

import math
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import indexable

from svmtune.estimators.bare.svm import BareSVM
from svmtune.estimators.bare.tuned import BareTuner
from svmtune.estimators.experiment import Experiment, NestedScore, by_convention, search_inside
from svmtune.estimators.fitted import ConvertsToOnnx
from svmtune.estimators.folds import with_splits
from svmtune.estimators.inputs import checked_groups, is_precomputed
from svmtune.estimators.large import Given
from svmtune.estimators.parameters import seed_of
from svmtune.estimators.scorers import resolve_scoring
from svmtune.estimators.searched import BaseSearch
from svmtune.training.data import Data
from svmtune.tuning.merit import choose, finalists, pareto_front, resolve_merit
from svmtune.tuning.metrics import Scorer
from svmtune.tuning.validation import Refitter


class BaseTuner(ConvertsToOnnx, BaseSearch, BareTuner):
    def nested_score(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, *, cv: Any = None
    ) -> NestedScore:
        """Estimate the score on new rows, free of the optimism in `best_score_`.

        A copy of this tuner is fitted, scaling and search included, inside each split of `cv`,
        which by default is the tuner's own. This tuner is left as it is.
        """
        data = clone(self)._training_data(X, y, sample_weight).in_float64()
        groups, seed = checked_groups(groups, data.n_given), seed_of(self.random_state)
        data, _ = with_splits(data, self.cv if cv is None else cv, seed, X, y, groups)
        scorers = resolve_scoring(self.scoring, self.refit, data.task)
        steering = next(iter(scorers.values()))
        if not all(steering.is_sound_on(data.task.take(split.test)) for split in data.splits):
            raise ValueError(
                f"The outer folds are too small for the score {steering.name}. Use fewer of them."
            )
        experiment = _experiment(self, X, y, sample_weight, data, scorers)
        arguments = experiment.metadata.fit | {"groups": groups}
        return search_inside(self, experiment, data.given_splits(), arguments)

    def choose(self, merit: Any = None, *, max_support_vectors: int | None = None) -> Any:
        """Choose again from the points already tried. Returns that point's estimator, unfitted.

        `merit` is as for the constructor, and by default the same: "one-se" gives the smallest
        model within one standard error of the best score. `max_support_vectors` is held against
        the folds' support-vector rate, so the fitted model may have a few more or fewer.
        """
        trials = finalists(self._outcome.trials)
        if max_support_vectors is not None:
            rows = self._best.shape_fit_[0]
            fewest = pareto_front(trials)[0].sv_rate * rows
            if not fewest <= max_support_vectors:
                raise ValueError(
                    f"No point that was tried has at most {max_support_vectors} support vectors. "
                    f"The fewest is about {math.ceil(fewest)}."
                )
            trials = [trial for trial in trials if trial.sv_rate * rows <= max_support_vectors]
        chosen = self._outcome.best
        if merit is not None or chosen not in trials:
            chosen = choose(resolve_merit(self.merit if merit is None else merit), trials)
        svm = clone(self._best)
        if chosen is self._outcome.best:
            return svm
        # The winner's own choices and any tuned threshold do not carry over to another point.
        unraced = {"sharpness": 0.0, "log_target": False, "multi_class": "ovo"}
        undone = {name: unraced[name] for name in unraced.keys() & self.best_params_}
        if hasattr(svm, "threshold"):
            undone |= {"threshold": 0.0, "class_weight": self.class_weight}
        return svm.set_params(**undone | chosen.params)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = is_precomputed(self)
        tags.input_tags.sparse = tags.input_tags.allow_nan = not tags.input_tags.pairwise
        return tags

    def _refitter(
        self, svm: BareSVM, rows: Given, data: Data, scorers: dict[str, Scorer]
    ) -> Refitter | None:
        if all(scorer.metric for scorer in scorers.values()):
            return None
        return _experiment(svm, rows.X, rows.y, rows.weights, data, scorers).fit_and_score


def _experiment(
    estimator: Any, X: Any, y: Any, sample_weight: Any, data: Data, scorers: dict[str, Scorer]
) -> Experiment:
    arguments = {}
    if sample_weight is not None:  # It may be one number for all rows.
        arguments["sample_weight"] = np.bincount(data.rows, data.task.weights, data.n_given)
    X, y = indexable(np.asarray(X) if data.is_precomputed else X, y)
    of_models = {name: scorer.of_model for name, scorer in scorers.items()}
    return Experiment(estimator, X, y, of_models, by_convention(of_models, arguments))
