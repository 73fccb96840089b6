"""A finished search, and the views of it that the tuners offer."""

import math
from bisect import bisect_left
from dataclasses import dataclass
from typing import Any

import numpy as np

from svmtune.diagnostics import Diagnostic
from svmtune.tuning.trial import FAILED, Trial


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
