"""What cross-validating one point gave."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from svmtune.arrays import Floats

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

    @property
    def score(self) -> float:
        return next(iter(self.scores.values())).mean

    @property
    def standard_error(self) -> float:
        return next(iter(self.scores.values())).standard_error

    @property
    def split_scores(self) -> Floats:
        return next(iter(self.scores.values())).splits

    @property
    def usable(self) -> bool:
        return math.isfinite(self.score)

    @property
    def is_low_rank(self) -> bool:
        """A tuner's search may turn to that solver, and then does not go back."""
        return self.candidate is not None and "solver" in self.params

    def has_shape(self, metrics: Iterable[str], n_splits: int, n_rows: int) -> bool:
        splits = (score.splits for score in self.scores.values())
        lengths = set(map(len, (self.fit_seconds, self.score_seconds, *splits)))
        return (list(self.scores), lengths, self.n_rows) == (list(metrics), {n_splits}, n_rows)

    def findings(self) -> dict[str, Any]:
        """All but the parameters, as strict JSON. It is part of two file formats."""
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
