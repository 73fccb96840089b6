"""The thorough search: what challenges the standard answer, and when a challenger wins."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from svmtune.arrays import Features
from svmtune.search import Range
from svmtune.svm.data import Data
from svmtune.svm.params import Point
from svmtune.tuning.merit import Merit, Parsimony, choose, noise
from svmtune.tuning.plan import Plan
from svmtune.tuning.search import Search
from svmtune.tuning.trial import Trial

FOR_THE_BEST_SCORE = Parsimony(0.02)
"""Takes the default merit's place after the standard search."""
WIDE = 100
"""Among more features than this, trees may find an interaction that the likelihood misses."""
EVALS_WHEN_LEARNED = 14

_FEWEST_WORDS, _MOST_FILL = 2000, 0.05
_SHARPNESS = Range(0.0, 3.0)
_FIRST_SHARPNESS = 0.5
_EVALS_PER_CHALLENGE = 10
_EVALS_WITH_SHARPNESS = 24
# In standard errors: how far behind a challenger may start, and how far ahead it must end.
_WORTH_A_SEARCH = 0.5
_STANDS_OUT = 1.0
# The learned kernel does best on new rows. The linear one, tried on text, is far the fastest.
_PREFERRED = ("learned", "linear")


def try_logarithm(search: Search, plan_for: Callable[[Point], Plan], plain: Trial) -> None:
    """A tie is the logarithm's win, as a score hardly sees the small values that it serves best."""
    first = len(search.trials)
    search.explore([plan_for(plain.params | {"log_target": True})], EVALS_WHEN_LEARNED)
    own = [trial for trial in search.trials[first:] if trial.usable]
    wins = bool(own) and not stands_out(plain, choose(search.merit, own))
    search.is_eligible = lambda trial: trial.params.get("log_target", False) == wins


def challenge(
    search: Search,
    plan_for: Callable[[Point], Plan],
    scales: Sequence[str],
    kernels: Sequence[str],
) -> None:
    """Each challenger changes one thing in the leader's kernel, scale and sharpness."""

    def attempt(change: Point) -> None:
        leader = search.leader()
        plan = plan_for(leader.params | change).following(plan_for(leader.params), leader.params)
        floor = leader.score - _WORTH_A_SEARCH * noise(search.trials)
        search.explore([plan], _EVALS_PER_CHALLENGE, floor)

    for scale in scales:
        attempt({"scale": scale})
    for kernel in kernels:
        attempt({"kernel": kernel})
    before = search.leader()
    attempt({"sharpness": _FIRST_SHARPNESS})
    if (leader := search.leader()) is not before:
        plan = plan_for(leader.params)
        probes = [leader.params | {"sharpness": times * _FIRST_SHARPNESS} for times in (1, 2, 4)]
        plan = replace(plan, space=plan.space | {"sharpness": _SHARPNESS}, probes=probes)
        search.explore([plan], _EVALS_WITH_SHARPNESS)


def winner(merit: Merit, standard: list[Trial], challengers: list[Trial]) -> Trial:
    """Between equals the standard answer wins, except against the two kernels in `_PREFERRED`."""
    holder, plain = (
        choose(merit, standard),
        [t for t in challengers if t.params["kernel"] not in _PREFERRED],
    )
    if stands_out(leader := choose(merit, standard + plain), holder):
        holder = leader
    if len(plain) == len(challengers):
        return holder
    preferred = choose(merit, [trial for trial in challengers if trial not in plain])
    is_no_different = preferred.score == holder.score and np.array_equal(
        preferred.split_scores, holder.split_scores, equal_nan=True
    )
    is_needless = is_no_different and preferred.params["kernel"] == "learned"
    return holder if is_needless or stands_out(holder, preferred) else preferred


def stands_out(challenger: Trial, standard: Trial) -> bool:
    """Whether the gain is more than the folds' noise. Both saw the same folds, so it is paired."""
    gains = challenger.split_scores - standard.split_scores
    paired = gains.std(ddof=1) / math.sqrt(len(gains)) if len(gains) > 2 else math.nan
    error = paired if math.isfinite(paired) else noise([standard, challenger])
    return challenger.score - standard.score > _STANDS_OUT * error


def has_only_indicators(scaled: Features) -> bool:
    """Other scalers leave such features alone, and the Laplacian kernel is the Gaussian on them."""
    values = scaled.data if sparse.issparse(scaled) else scaled
    return bool(((values == 0) | (np.abs(values - 1) < 1e-9)).all())


def has_small_classes(data: Data) -> bool:
    """A pair with fewer rows than features cannot learn which directions are only noise."""
    task = data.task
    return task.n_groups > 2 and bool(np.median(np.bincount(task.groups)) < data.X.shape[1])


def is_text(X: Features) -> bool:
    """Whether the rows are like bags of words: very wide, and nearly empty."""
    if X.shape[1] < _FEWEST_WORDS:
        return False
    filled = X.nnz if sparse.issparse(X) else np.count_nonzero(X)
    return bool(filled < _MOST_FILL * X.shape[0] * X.shape[1])
