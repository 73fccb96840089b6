"""What cross-validating one point gave, and a finished search's trials."""

import math
from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from svmtune.model.model import Lazy
from svmtune.runtime.arrays import Floats, Indices, Labels
from svmtune.runtime.messages import Diagnostic

FAILED = "failed"
NO_SCORE = (
    "The score is not a number on these folds, as a logarithmic one is not for a negative "
    "prediction. Use another score, or fewer folds."
)


@dataclass(frozen=True, eq=False)
class Score:
    mean: float
    standard_error: float
    splits: Floats
    """All NaN where the splits were too small to score one by one, and so were pooled."""


@dataclass(frozen=True, eq=False)
class Candidate:
    """One kind of model in a race. The search then finds its C, gamma and the like."""

    choices: dict[str, Any]
    """The parameters that all of its points share. Without a kernel, it has each of the user's."""
    needed_lead: float = 0.0
    """In standard errors, over the candidates before it. If negative, it wins a tie with them."""


@dataclass(frozen=True, eq=False)
class Trial:
    params: dict[str, Any]
    status: str
    """The worst of its solves' statuses, or "failed"."""
    scores: dict[str, Score]
    """By metric. The first is the one that steers."""
    n_rows: int
    fit_seconds: Floats
    score_seconds: Floats
    sv_rate: float = math.nan
    loss: float = math.nan
    """The held-out rows' mean loss, which is smooth and so breaks ties."""
    failure: str = ""
    ranking: float = math.nan
    """The held-out rows' ROC AUC, if it was measured. It breaks ties before the loss does."""
    candidate: Candidate | None = None
    decisions: Floats | None = None
    """The held-out rows' decision values, on their way to the `Search`. They are never stored."""
    answers: Labels | None = None
    """What the estimate needs of the held-out predictions. They are dropped once it is made."""

    @cached_property
    def score(self) -> float:
        return self._steering.mean

    @property
    def standard_error(self) -> float:
        return self._steering.standard_error

    @property
    def split_scores(self) -> Floats:
        return self._steering.splits

    @property
    def _steering(self) -> Score:
        return next(iter(self.scores.values()))

    @property
    def usable(self) -> bool:
        return math.isfinite(self.score)

    @property
    def is_low_rank(self) -> bool:
        """Whether it was scored after a tuner's search switched to the low-rank solver."""
        return self.candidate is not None and "solver" in self.params

    @property
    def has_known_noise(self) -> bool:
        """Whether it is of least squares with the learned kernel, which measures the noise."""
        return bool(self.params.get("least_squares")) and self.params["kernel"] == "learned"

    def has_shape(self, metrics: Iterable[str], n_splits: int, n_rows: int) -> bool:
        splits = (score.splits for score in self.scores.values())
        lengths = set(map(len, (self.fit_seconds, self.score_seconds, *splits)))
        return (list(self.scores), lengths, self.n_rows) == (list(metrics), {n_splits}, n_rows)

    def findings(self) -> dict[str, Any]:
        """All but the parameters, as strict JSON, as checkpoints and model files hold it."""
        return {
            "status": self.status,
            "scores": [
                {
                    "metric": name,
                    "mean": _stored(score.mean),
                    "standard_error": _stored(score.standard_error),
                    "splits": list(map(_stored, score.splits)),
                }
                for name, score in self.scores.items()
            ],
            "n_rows": self.n_rows,
            "fit_seconds": self.fit_seconds.tolist(),
            "score_seconds": self.score_seconds.tolist(),
            "sv_rate": _stored(self.sv_rate),
            "loss": _stored(self.loss),
            "failure": self.failure,
            "ranking": _stored(self.ranking),
        }

    @classmethod
    def from_findings(cls, params: dict[str, Any], stored: dict[str, Any]) -> "Trial":
        scores = {
            str(score["metric"]): Score(
                _number(score["mean"]), _number(score["standard_error"]), _numbers(score["splits"])
            )
            for score in stored["scores"]
        }
        if not scores:
            raise ValueError("a trial has no score")
        return cls(
            params,
            str(stored["status"]),
            scores,
            int(stored["n_rows"]),
            _numbers(stored["fit_seconds"]),
            _numbers(stored["score_seconds"]),
            _number(stored["sv_rate"]),
            _number(stored["loss"]),
            str(stored["failure"]),
            _number(stored.get("ranking")),
        )


def _stored(number: float) -> float | None:
    return float(number) if math.isfinite(number) else None


def _number(stored: float | None) -> float:
    return math.nan if stored is None else float(stored)


def _numbers(stored: list[float | None]) -> Floats:
    return np.array(list(map(_number, stored)))


@dataclass(frozen=True)
class Estimate:
    """The score to expect on new rows, corrected for the search's choice, with a 95% interval."""

    score: float
    low: float
    high: float
    resampled: str
    """What was taken to be independent: "rows", "groups", "blocks of time" or "folds"."""
    n_resampled: int
    """How many of those there were."""
    n_rows: int
    """The rows that were cross-validated, which on large data are a sample."""


@dataclass(frozen=True, eq=False)
class HeldOutRows:
    """The chosen point's predictions for each split's test rows in turn."""

    rows: Indices
    """Their places in the user's arrays."""
    n_given: int
    truth: Labels
    predicted: Labels
    """Both are the user's own labels or values."""
    decisions: Floats | None
    """As from `decision_function`, or None for a regression."""

    def by_row(self, values: Labels) -> Labels:
        """In the user's order. An untested row is masked, and a row's last prediction wins."""
        placed: Any = np.ma.MaskedArray(
            np.zeros((self.n_given, *values.shape[1:]), values.dtype), True
        )
        placed[self.rows] = values
        return placed if placed.mask.any() else np.asarray(placed.data)


@dataclass(frozen=True)
class SearchResult:
    trials: list[Trial]
    best_index: int
    stop_reason: str
    metric: str
    """The name of the score that steered."""
    baseline: float
    """The score of always giving the most common class, or the mean."""
    diagnostics: list[Diagnostic]
    seconds: float = 0.0
    effort: str = "standard"
    """The one that ran. A tuner's "auto" is "standard" where the user fixed the plain search."""
    gain: float = math.nan
    """The winner's score less the plain kernel's, unless that is the winner."""
    lazy_estimate: Lazy[Estimate | None] | None = None
    held_out: HeldOutRows | None = None
    """A model file leaves these out."""

    @property
    def estimate(self) -> Estimate | None:
        return self.lazy_estimate.value if self.lazy_estimate else None

    @property
    def best(self) -> Trial:
        return self.trials[self.best_index]

    def table(self) -> dict[str, Any]:
        """Columns named as in GridSearchCV's `cv_results_`, with a row for each trial."""
        trials, table = self.trials, dict[str, Any]()
        for step in "fit", "score":
            seconds = [getattr(trial, f"{step}_seconds") for trial in trials]
            table[f"mean_{step}_time"] = np.array([each.mean() for each in seconds])
            table[f"std_{step}_time"] = np.array([each.std() for each in seconds])
        for name in dict.fromkeys(name for trial in trials for name in trial.params):
            table[f"param_{name}"] = _parameter_column(name, trials)
        table["params"] = [dict(trial.params) for trial in trials]
        for name in self.best.scores:
            table |= _score_columns(name, trials)
        if not np.isnan(self.best.sv_rate):
            table["sv_rate"] = np.array([trial.sv_rate for trial in trials])
        return table | {
            "n_rows": np.array([trial.n_rows for trial in trials]),
            "status": np.array([trial.status for trial in trials]),
        }


def _score_columns(name: str, trials: list[Trial]) -> dict[str, Any]:
    scores = [trial.scores[name] for trial in trials]
    splits = np.full((max(len(score.splits) for score in scores), len(trials)), np.nan)
    for row, score in enumerate(scores):
        splits[: len(score.splits), row] = score.splits
    # Larger samples rank first and failures last, and equals share the better rank.
    keys = [
        (1, 0, 0.0)
        if trial.status == FAILED or not np.isfinite(score.mean)
        else (0, -trial.n_rows, -score.mean)
        for trial, score in zip(trials, scores, strict=True)
    ]
    ordered = sorted(keys)
    return {
        **{f"split{k}_test_{name}": column for k, column in enumerate(splits)},
        f"mean_test_{name}": np.array([score.mean for score in scores]),
        f"std_test_{name}": np.array([score.splits.std() for score in scores]),
        f"rank_test_{name}": np.array(
            [bisect_left(ordered, key) + 1 for key in keys], dtype=np.int32
        ),
    }


def _parameter_column(name: str, trials: list[Trial]) -> Any:
    """Masked where a trial has no such parameter."""
    values = [trial.params[name] for trial in trials if name in trial.params]
    numeric = all(isinstance(value, int | float) for value in values)
    column = np.zeros(len(trials), np.array(values).dtype if numeric else object)
    for row, trial in enumerate(trials):
        column[row] = trial.params.get(name, column[row])
    return np.ma.MaskedArray(column, [name not in trial.params for trial in trials])
