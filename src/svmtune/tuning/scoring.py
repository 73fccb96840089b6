"""The user's `scoring`, checked and turned into scores with standard errors."""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from svmtune.runtime.arrays import Labels, deferred
from svmtune.runtime.messages import warn
from svmtune.training.data import Split
from svmtune.training.predictions import Predictions
from svmtune.training.task import Task
from svmtune.tuning import metrics
from svmtune.tuning.metrics import metrics_for
from svmtune.tuning.trial import Score

_sklearn, _replay = deferred("sklearn.metrics"), deferred("svmtune.tuning.replay")

SMALLEST_SCORED_FOLD = 10


@dataclass(frozen=True)
class Scorer:
    name: str
    """What it measures, for people."""
    of_model: Callable[..., float]
    """scikit-learn's form: `(estimator, X, y)`."""
    metric: metrics.Metric | None
    """None for the user's own function, which may look at anything in a model."""

    def score(self, held_out: Predictions, splits: Sequence[Split]) -> Score:
        """Split by split, or pooled where a split is too small for this score to mean the same."""
        assert self.metric is not None
        ends = np.cumsum([0, *(len(split.test) for split in splits)])
        each = [held_out.take(slice(*run)) for run in pairwise(ends)]
        if len(each) > 1 and all(self.is_sound_on(part.task) for part in each):
            return score_of_splits([self.metric(part) for part in each])
        pooled = self.metric(held_out)
        return Score(
            pooled,
            self._jackknife(held_out),
            np.full(len(each), pooled if len(each) == 1 else math.nan),
        )

    def is_sound_on(self, task: Task) -> bool:
        """Whether these rows are enough, in number and in classes, to be scored on their own."""
        if metrics.is_mean_over_rows(self.name) or self.metric is None:
            return True
        return len(task.y) >= SMALLEST_SCORED_FOLD and bool(
            np.bincount(task.groups, minlength=task.n_groups).all()
        )

    def _jackknife(self, held_out: Predictions) -> float:
        assert self.metric is not None
        without = [held_out.take(~part) for part in held_out.parts()]
        if len(without) < 2 or not all(self.is_sound_on(rest.task) for rest in without):
            return math.nan
        return float(np.std([self.metric(rest) for rest in without]) * math.sqrt(len(without) - 1))


def score_of_splits(scores: Sequence[float]) -> Score:
    splits, count = np.array(scores, dtype=np.float64), len(scores)
    with np.errstate(invalid="ignore"):
        mean = splits.sum() / count
        variance = ((splits - mean) ** 2).sum() / (count - 1) if count > 1 else math.nan
    return Score(float(mean), math.sqrt(variance) / math.sqrt(count), splits)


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


def model_scorer(scorer: Any, classes: Labels | None) -> Callable[..., float]:
    """A name or a function, as a function of `(estimator, X, y)`."""
    if callable(scorer):
        module = getattr(scorer, "__module__", None) or ""
        if inspect.isfunction(scorer) and module.startswith("sklearn.metrics"):
            raise ValueError(
                f"scoring takes a scorer, and {scorer.__name__} is a metric. Wrap it in "
                "make_scorer."
            )
    elif scorer not in _sklearn.get_scorer_names():
        raise ValueError(
            "scoring must be a function or a name from sklearn.metrics.get_scorer_names(); got "
            f"{scorer!r}."
        )
    elif scorer in metrics.OF_POSITIVES and classes is not None and len(classes) == 2:
        scorer = _sklearn.make_scorer(
            getattr(_sklearn, f"{scorer}_score"),
            pos_label=classes.tolist()[metrics.positive_class(classes)],
            zero_division=0,
        )
    found: Callable[..., float] = _sklearn.get_scorer(scorer)
    return found


def needs_only_predictions(scorer: Any) -> bool:
    """Whether it is one of scikit-learn's, which look at nothing in a model but its predictions."""
    return isinstance(scorer, type(_sklearn.get_scorer("accuracy")))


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


def _scorer(scorer: Any, task: Task) -> Scorer:
    known = _fast_metrics(task)
    if isinstance(scorer, str) and scorer in known:
        return Scorer(scorer, partial(_score_by_name, scorer, task.classes), known[scorer])
    of_model = model_scorer(scorer, task.classes)
    if not needs_only_predictions(of_model):
        return Scorer("score", of_model, None)
    metric = _replay.replayed(of_model, weighted=takes_weights(of_model))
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


def _fast_metrics(task: Task) -> dict[str, metrics.Metric]:
    if task.n_outputs > 1:
        return metrics_for(task)
    if task.classes is None:
        return metrics.FOR_NUMBERS
    return metrics.FOR_CLASSES | (metrics.FOR_TWO_CLASSES if task.n_groups == 2 else {})
