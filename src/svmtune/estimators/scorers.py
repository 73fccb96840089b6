"""The user's `scoring`, checked and resolved into scorers.

The common scores have metrics of our own in `tuning.metrics`. scikit-learn is imported only for
another name or a scorer object, so a command that needs neither starts without it.
"""

import inspect
import math
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from svmtune.runtime.arrays import Floats, Labels
from svmtune.runtime.messages import warn
from svmtune.training.predictions import Predictions
from svmtune.training.task import Task
from svmtune.tuning import metrics
from svmtune.tuning.metrics import Metric, Scorer


def resolve_scoring(scoring: Any, refit: Any, task: Task) -> dict[str, Scorer]:
    """Scorers by their names in `cv_results_`, with the one that steers first."""
    named = named_scorers(task.default_score if scoring is None else scoring, refit)
    scorers = {name: _scorer(scorer, task) for name, scorer in named.items()}
    if task.weights.min() < task.weights.max():
        warn_if_unweighted({name: scorer.of_model for name, scorer in scorers.items()})
    return scorers


def named_scorers(scoring: Any, refit: Any) -> dict[str, Any]:
    """One score goes by "score", as in GridSearchCV. Of several, `refit` or the first steers."""
    if not isinstance(scoring, Mapping | list | tuple | set):
        return {"score": scoring}
    if not scoring or not all(isinstance(name, str) for name in scoring):
        raise ValueError(
            f"Several scores are a list of names, or a dict from names to scorers; got {scoring!r}."
        )
    names = sorted(scoring) if isinstance(scoring, set) else list(scoring)
    if isinstance(refit, str) and refit not in names:
        raise ValueError(
            f"refit must name the score that steers the search, one of {names}; got {refit!r}."
        )
    names.sort(key=lambda name: name != refit)
    return {name: scoring[name] if isinstance(scoring, Mapping) else name for name in names}


def _scorer(scorer: Any, task: Task) -> Scorer:
    known = metrics.metrics_for(task)
    if isinstance(scorer, str) and scorer in known:
        return Scorer(scorer, partial(_score_by_name, scorer, task.classes), known[scorer])
    of_model = model_scorer(scorer, task.classes)
    if not needs_only_predictions(of_model):
        return Scorer("score", of_model, None)
    metric = replayed(of_model, weighted=takes_weights(of_model))
    if callable(scorer):
        return Scorer("score", of_model, metric)
    if scorer in metrics.NAMES:
        target = "a regression" if task.classes is None else f"{task.n_groups} classes"
        target = target if task.n_outputs == 1 else f"these {task.n_outputs} outputs"
        raise ValueError(
            f"The score {scorer} is not defined for {target}. Try one of {', '.join(known)}."
        )
    return Scorer(scorer, of_model, metric)


def _score_by_name(name: str, classes: Labels | None, *arguments: Any, **weights: Any) -> float:
    """It looks the scorer up only when it is called, which most searches never do."""
    return model_scorer(name, classes)(*arguments, **weights)


def model_scorer(scorer: Any, classes: Labels | None) -> Callable[..., float]:
    """A name or a function, as a function of `(estimator, X, y)`."""
    import sklearn.metrics

    if callable(scorer):
        module = getattr(scorer, "__module__", None) or ""
        if inspect.isfunction(scorer) and module.startswith("sklearn.metrics"):
            raise ValueError(
                f"scoring takes a scorer, and {scorer.__name__} is a metric. Wrap it in "
                "make_scorer."
            )
    elif scorer not in sklearn.metrics.get_scorer_names():
        raise ValueError(
            "scoring must be a function or a name from sklearn.metrics.get_scorer_names(); got "
            f"{scorer!r}."
        )
    elif scorer in metrics.OF_POSITIVES and classes is not None and len(classes) == 2:
        scorer = sklearn.metrics.make_scorer(
            getattr(sklearn.metrics, f"{scorer}_score"),
            pos_label=classes.tolist()[metrics.positive_class(classes)],
            zero_division=0,
        )
    found: Callable[..., float] = sklearn.metrics.get_scorer(scorer)
    return found


def needs_only_predictions(scorer: Any) -> bool:
    """Whether it is one of scikit-learn's, which look at nothing in a model but its predictions."""
    # Told by its bases' names, so that asking of a score's name imports nothing.
    bases = ((base.__module__, base.__name__) for base in type(scorer).__mro__)
    return ("sklearn.metrics._scorer", "_Scorer") in bases


def declines_weights(scorer: Any) -> bool:
    """Whether `set_score_request` has refused `sample_weight`, or asked for other weights."""
    if not needs_only_predictions(scorer):
        return False
    return scorer.get_metadata_routing().score.requests.get("sample_weight") not in (True, None)


def takes_weights(scorer: Callable[..., float]) -> bool:
    if declines_weights(scorer):
        return False
    # scikit-learn's scorers all accept weights, and then fail if their metric does not.
    parameters = inspect.signature(getattr(scorer, "_score_func", scorer)).parameters.values()
    return any(each.name == "sample_weight" or each.kind is each.VAR_KEYWORD for each in parameters)


def warn_if_unweighted(scorers: Mapping[str, Callable[..., float]]) -> None:
    for name, scorer in scorers.items():
        if not takes_weights(scorer) and not declines_weights(scorer):
            warn(
                f"The scorer{'' if name == 'score' else ' ' + name} takes no sample_weight, so the "
                "weights count in training but not in its score."
            )


def one_number(score: Any) -> float:
    if isinstance(score, Mapping) or np.size(score) != 1 or score is None:
        raise ValueError(
            f"A scorer must return one number; got {score!r}. For several, give scoring a dict of "
            "scorers."
        )
    return float(np.asarray(score).item())


def replayed(scorer: Callable[..., float], *, weighted: bool) -> Metric:
    """One of scikit-learn's scorers, as a function of predictions that are already known."""
    from sklearn.exceptions import UndefinedMetricWarning

    def metric(held_out: Predictions) -> float:
        task = held_out.task
        y = task.y if task.classes is None else task.classes[task.y]
        model = _Regressor(held_out) if task.outputs[0].classes is None else _Classifier(held_out)
        weights = {"sample_weight": task.weights} if weighted and (task.weights != 1).any() else {}
        try:
            # A poor candidate may never predict some class, which its score then shows.
            with warnings.catch_warnings(action="ignore", category=UndefinedMetricWarning):
                return float(scorer(model, np.empty((len(y), 0)), y, **weights))
        except AttributeError as error:
            if "predict_proba" not in str(error):
                raise
            raise ValueError(
                "This score needs probabilities, so it needs a classifier with probability=True."
            ) from None

    def metric_or_nan(held_out: Predictions) -> float:
        """A logarithm or a deviance refuses a negative prediction, which fails only this point."""
        try:
            return metric(held_out)
        except ValueError:
            if held_out.task.outputs[0].classes is not None:
                raise
            # This raises again if the targets are to blame, and not the predictions.
            metric(replace(held_out, predicted=np.ones_like(held_out.predicted)))
            return math.nan

    return metric_or_nan


@dataclass
class _Regressor:
    """Stands in for a fitted estimator, and gives a scorer the held-out predictions."""

    held_out: Predictions
    _estimator_type = "regressor"

    def predict(self, X: object) -> Labels:
        return self.held_out.predicted

    def __sklearn_tags__(self) -> object:
        from sklearn.utils import Tags, TargetTags

        return Tags(self._estimator_type, TargetTags(required=True))


class _Classifier(_Regressor):
    _estimator_type = "classifier"

    @property
    def classes_(self) -> Labels:
        task = self.held_out.task
        return np.arange(task.n_outputs) if task.classes is None else np.asarray(task.classes)

    def predict(self, X: object) -> Labels:
        return np.asarray(self.classes_[self.held_out.predicted])

    def decision_function(self, X: object) -> Floats:
        return self.held_out.scores

    def __getattr__(self, name: str) -> Callable[[object], Floats]:
        """`predict_proba` exists only where there are probabilities, since scorers ask for it."""
        if name != "predict_proba" or (logs := self.held_out.log_probabilities) is None:
            raise AttributeError(name)

        def predict_proba(X: object) -> Floats:
            return np.exp(logs)

        return predict_proba
