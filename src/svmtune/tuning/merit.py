"""Choosing among trials.

A merit combines a score and a support-vector rate into one number to minimise. `choose` compares
trials by merit, and `winner` compares the kinds of model in a race.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from svmtune.tuning.trial import Candidate, Trial

MeritFunction = Callable[[float, float], float]
"""From the score and the support-vector rate, a fraction, to a number. Lower is better."""

_TRIALS_FOR_NOISE = 3
# With no noise at all, as at 100% accuracy, the smaller of two equal models should still win.
_LEAST_NOISE = 1e-6
# A tenth of ROC AUC is worth a fifth of a point of the score, so it decides only near a tie.
_WORTH_OF_RANKING = 0.02
_FOLDS_FOR_A_SIGN_TEST = 5


def _require_within(name: str, value: Any, most: float) -> None:
    if not (isinstance(value, Real) and 0 <= float(value) <= most and math.isfinite(value)):
        wanted = "at least 0" if most == math.inf else f"from 0 to {most:g}"
        raise ValueError(f"{name} must be a number that is {wanted}; got {value!r}.")


@dataclass(frozen=True)
class Parsimony:
    """Halving the support vectors is worth `price` standard errors of the score.

    It has no units, so it suits any scorer, and it gives up only what the folds cannot measure.
    """

    price: float = 0.175

    def __post_init__(self) -> None:
        _require_within("price", self.price, math.inf)

    def given(self, trials: Sequence[Trial]) -> MeritFunction:
        """The merit function at the level of noise that these trials show."""
        per_halving = self.price * noise(trials)
        return lambda score, sv_rate: per_halving * math.log2(max(sv_rate, 1e-12)) - score


@dataclass(frozen=True)
class OneStandardError:
    """The fewest support vectors among the points within one standard error of the best score."""

    def given(self, trials: Sequence[Trial]) -> MeritFunction:
        best = max(
            (trial for trial in trials if trial.usable), key=lambda trial: trial.score, default=None
        )
        floor = -math.inf if best is None else best.score - np.nan_to_num(best.standard_error)
        return lambda score, sv_rate: sv_rate if score >= floor else 1 + floor - score


@dataclass(frozen=True)
class Psi:
    """The merit functions of Benatti and Pedroso, with `ac` and `vs` in percent.

        Psi(0)   -ac
        Psi(1)   -ac + theta1 * max(0, vs - omega1)
        Psi(2)   -ac + theta1 * max(0, vs - omega1)^2
        Psi(3)   -ac - theta1 / (1 + vs)
        Psi(4)   Psi(1) + theta2 * max(0, vs - omega2)

    The default theta1 is the paper's. It trades ten points of accuracy for one of `vs`, so 0.1 is
    usually nearer to what is wanted.
    """

    number: int
    theta1: float = 10.0
    omega1: float = 0.0
    theta2: float = 10.0
    omega2: float = 50.0

    def __post_init__(self) -> None:
        if self.number not in range(5):
            raise ValueError(f"There are merit functions psi0 to psi4, and no psi{self.number!r}.")
        for name, most in {
            "theta1": math.inf,
            "omega1": 100,
            "theta2": math.inf,
            "omega2": 100,
        }.items():
            _require_within(name, getattr(self, name), most)

    def __call__(self, score: float, sv_rate: float) -> float:
        if self.number and score > 1:  # A negative one, as R2 can be, is merely poor.
            raise ValueError(
                f"psi{self.number} needs a score between 0 and 1, and got {score:.4g}. "
                'merit="parsimony" takes any.'
            )
        ac, vs = 100 * score, 100 * sv_rate
        excess = max(0.0, vs - self.omega1)
        penalties = (
            0.0,
            self.theta1 * excess,
            self.theta1 * excess**2,
            -self.theta1 / (1 + vs),
            self.theta1 * excess + self.theta2 * max(0.0, vs - self.omega2),
        )
        return penalties[int(self.number)] - ac


FOR_THE_BEST_SCORE = Parsimony(0.02)
"""The merit of a race, in which a model's size only breaks ties."""

Merit = Parsimony | OneStandardError | MeritFunction

_BY_NAME: dict[str, Merit] = {
    "parsimony": Parsimony(),
    "one-se": OneStandardError(),
    **{f"psi{number}": Psi(number) for number in range(5)},
}


def resolve_merit(merit: Any) -> Merit:
    if isinstance(merit, str) and merit in _BY_NAME:
        return _BY_NAME[merit]
    if isinstance(merit, Parsimony) or (callable(merit) and not isinstance(merit, type)):
        return merit
    names = ", ".join(f'"{name}"' for name in _BY_NAME)
    raise ValueError(
        f"merit must be one of {names}, or a function of (score, sv_rate); got {merit!r}."
    )


def noise(trials: Sequence[Trial]) -> float:
    """The score's standard error near the top. One trial's few folds would give it too roughly."""
    best = sorted((trial for trial in trials if trial.usable), key=lambda trial: -trial.score)
    if not (best := best[:_TRIALS_FOR_NOISE]):
        return 0.0
    errors = (trial.standard_error for trial in best if math.isfinite(trial.standard_error))
    return max(math.hypot(*errors) / math.sqrt(len(best)), _LEAST_NOISE * abs(best[0].score))


def valuation(merit: Merit, trials: Sequence[Trial]) -> Callable[[Trial], float]:
    """A trial's merit, with ties broken by its ranking and its loss. NaN for one that failed."""
    function = merit.given(trials) if isinstance(merit, Parsimony | OneStandardError) else merit
    score = _tie_broken(trials) if isinstance(merit, Parsimony) else lambda trial: trial.score

    def value(trial: Trial) -> float:
        if not trial.usable:
            return math.nan
        merit_value = float(function(score(trial), trial.sv_rate))
        # Rounded, so that the solver's tolerance cannot decide between two equal models.
        tie_break = round(trial.loss / (1 + abs(trial.loss)), 3)
        return merit_value + 1e-10 * (abs(merit_value) or 1e-10) * tie_break

    return value


def _tie_broken(trials: Sequence[Trial]) -> Callable[[Trial], float]:
    """A trial's score, less a little for a poor ranking. An unmeasured one counts as the worst."""
    worst = min((trial.ranking for trial in trials if trial.ranking >= 0), default=1.0)
    return lambda trial: (
        trial.score - _WORTH_OF_RANKING * (1 - (trial.ranking if trial.ranking >= 0 else worst))
    )


def guidance(merit: Merit, probes: Sequence[Trial]) -> Callable[[Trial], float]:
    """What a search minimises. The one-standard-error rule needs the best score first."""
    return valuation(Parsimony() if isinstance(merit, OneStandardError) else merit, probes)


def choose(merit: Merit, trials: Sequence[Trial]) -> Trial:
    """The trial with the best merit."""
    value = valuation(merit, trials)
    if candidates := [trial for trial in trials if math.isfinite(value(trial))]:
        return min(candidates, key=value)
    if any(trial.usable for trial in trials):
        raise ValueError("The merit is not a finite number at any of the points that were tried.")
    raise ValueError(f"All {len(trials)} of the points that were tried failed. {trials[0].failure}")


def lead(trial: Trial, other: Trial) -> float:
    """By how many standard errors `trial` beats `other`, from their differences fold by fold."""
    gains, score = trial.split_scores - other.split_scores, _tie_broken([trial, other])
    paired = gains.std(ddof=1) / math.sqrt(len(gains)) if len(gains) > 2 else math.nan
    error = paired if math.isfinite(paired) else noise([trial, other])
    return float((score(trial) - score(other)) / max(error, 1e-12 * abs(other.score), 1e-300))


def winner(merit: Merit, trials: Sequence[Trial]) -> Trial:
    """Each candidate's best trial in turn challenges the leader, and wins by its `needed_lead`.

    A merit that weighs more than the score decides alone.
    """
    if not any(trial.usable for trial in trials):
        return choose(merit, trials)  # It raises, with the first failure.
    if merit != FOR_THE_BEST_SCORE:
        return choose(merit, finalists(trials))
    by_candidate: dict[Candidate | None, list[Trial]] = {trial.candidate: [] for trial in trials}
    for trial in finalists(trials):
        if trial.usable:
            by_candidate[trial.candidate].append(trial)
    leader, *challengers = [choose(merit, own) for own in by_candidate.values() if own]
    highest = leader
    for trial in challengers:
        # It must face the best score too, or one tie after another could lead far below that.
        if _overtakes(trial, leader) and _overtakes(trial, highest):
            leader = trial
        highest = max(highest, trial, key=lambda each: each.score)
    return leader


def _overtakes(trial: Trial, other: Trial) -> bool:
    """To be behind in each of five folds is no tie, however much the deficits vary."""
    gain, gains = lead(trial, other), trial.split_scores - other.split_scores
    is_always_behind = len(gains) >= _FOLDS_FOR_A_SIGN_TEST and bool((gains < 0).all())
    needed = trial.candidate.needed_lead if trial.candidate else 0.0
    return gain != 0 and gain > needed and not is_always_behind


def finalists(trials: Sequence[Trial]) -> list[Trial]:
    """The trials on the largest sample that gave a score. Only equal samples' scores compare."""
    n_rows = max((trial.n_rows for trial in trials if trial.usable), default=trials[0].n_rows)
    largest = [trial for trial in trials if trial.n_rows == n_rows]
    return [trial for trial in largest if trial.usable and trial.is_low_rank] or largest


def pareto_front(trials: Sequence[Trial]) -> list[Trial]:
    """The trials that no other beats on both score and size, from the smallest model up."""
    front: list[Trial] = []
    for trial in sorted(
        (trial for trial in trials if trial.usable), key=lambda trial: (trial.sv_rate, -trial.score)
    ):
        if not front or trial.score - front[-1].score > 1e-12 * abs(trial.score):
            front.append(trial)
    return front
