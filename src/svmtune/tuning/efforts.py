"""The efforts: which kinds of model each one proposes, and how long it searches them.

A proposal looks at the race so far and yields candidates. Each is probed before the proposal goes
on, and most are the leader with one change:

    def log_target(race, is_selective):
        if is_skewed(race.objective.data.task):
            yield race.challenger({"log_target": True}, needed_lead=-1)
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from svmtune.model.kernels import GivenKernel, Sigmoid, kernel_of
from svmtune.model.transforms import dense_columns
from svmtune.model.transforms.scaling import ColumnSummary
from svmtune.runtime.arrays import Features, Floats, is_sparse
from svmtune.training.data import Data
from svmtune.training.predictions import Predictions
from svmtune.training.targets import bounds_of, date_features, trend_of
from svmtune.training.task import Task
from svmtune.tuning.merit import FOR_THE_BEST_SCORE, Merit, Parsimony, Psi
from svmtune.tuning.race import Race
from svmtune.tuning.settings import Settings
from svmtune.tuning.trial import Candidate

Proposal = Callable[[Race, bool], Iterator[Candidate]]
"""Takes the race, and whether to pass over what is unlikely to pay."""

# Leads, in standard errors.
_CLEARLY_BETTER, _UNLESS_WORSE, _UNLESS_FAR_WORSE = 1.0, -1.0, -2.0
_PROMISING_PILOT, _HOPELESS_PILOT = 0.5, -3.0

_FEWEST_WORDS, _MOST_FILL = 500, 0.05
_SKEWED = 1.5
_LEAST_TREND, _MOST_BEND = 0.1, 2.0  # A share of the variance, and a ratio of slopes.
_HEAVY_TAILS = 1.5  # The errors' root mean square over their mean size. Normal ones have 1.25.
_THIN_TUBE = 1 / 8
_SUITED_BY_SQUARES = (
    *("accuracy", "f1_micro", "roc_auc"),
    *("r2", "neg_mean_squared_error", "neg_root_mean_squared_error"),
)
_WIDE = 100
_SHARPNESSES = (1.0, 1.5, 2.0)
_FEWEST_ROWS, _FEWEST_MISTAKES = 30, 5
_RARE_SHARE, _AS_MANY_MISTAKES = 0.15, 0.9
_WITH_LOGARITHMS = ("poisson_deviance", "gamma_deviance", "log_error")
_FOR_RARE_CLASSES = ("balanced_accuracy", "f1", "f1_macro", "matthews_corrcoef")


def baseline(race: Race) -> Candidate:
    """The plain SVM, which is kept positive for a score that takes its predictions' logarithms."""
    task, score = race.objective.data.task, race.objective.steering.name
    takes_logarithms = score.endswith(_WITH_LOGARITHMS) and task.n_outputs == 1
    is_possible = task.y.min() >= 0 and task.y.any()
    return Candidate({"positive": True} if takes_logarithms and is_possible else {})


def one_versus_rest(race: Race, is_selective: bool) -> Iterator[Candidate]:
    """For classes with fewer rows than features, where a pair has too few rows to learn from.

    Least squares fit all classes at the cost of one, so they also win a tie with so many classes
    that the plain SVM is against the rest already.
    """
    data, settings = race.first_stage, race.settings
    is_paired = settings.params.multi_class == "ovo"
    are_small = _has_small_classes(data)
    if settings.multi_class != "auto" or data.task.n_groups <= 2 or (is_paired and not are_small):
        return
    usual = race.challenger({"multi_class": "ovr"}, 0.0 if is_paired else _UNLESS_WORSE)
    squares = None if _is_text(data) else _with_least_squares(race, usual)
    if squares and _can_take_all_rows(race, squares):
        yield squares
    elif is_paired:
        yield usual


def linear_kernel(race: Race, is_selective: bool) -> Iterator[Candidate]:
    """On text, prefer the linear kernel unless it is far worse, since it is far the fastest."""
    if race.settings.is_kernel_free and _is_text(race.first_stage):
        yield race.challenger({"kernel": "linear"}, _UNLESS_FAR_WORSE)


def other_scalers(race: Race, is_selective: bool) -> Iterator[Candidate]:
    """Try other scalers for a kernel that the user named. The learned one uses ranks already."""
    settings = race.settings
    if not settings.is_kernel_free and settings.params.scale == "auto":
        for scale in ("quantile", "range") if _count_non_binary(race.first_stage.X) else ():
            yield race.challenger({"scale": scale}, _CLEARLY_BETTER)


def bounded_target(race: Race, is_selective: bool) -> Iterator[Candidate]:
    """Where many targets lie on a bound, such as 0, a plain SVR crosses it and misses the mean."""
    task = race.objective.data.task
    if task.classes is None and task.n_outputs == 1 and np.isfinite(bounds_of(task)).any():
        yield race.challenger({"bounded": True}, _UNLESS_WORSE)


def straight_trend(race: Race, is_selective: bool) -> Iterator[Candidate]:
    """Prefer to carry a trend on unless that is worse. Shuffled folds cannot show its gain."""
    if _has_straight_trend(race.first_stage):
        yield race.challenger({"trend": True}, _UNLESS_WORSE)


def feature_weights(race: Race, is_selective: bool) -> Iterator[Candidate]:
    """Weight many features by their importance, since the learned kernel cannot sift them."""
    X, is_kernel_free = race.first_stage.X, race.settings.is_kernel_free
    if race.first_stage.is_precomputed or (
        is_kernel_free and (X.shape[1] <= _WIDE or _is_text(race.first_stage))
    ):
        return
    if is_selective and (_count_non_binary(X) <= _WIDE or not _has_room_to_gain(race)):
        return
    # Screening costs little and seldom harms, so it needs no pilot and no clear lead.
    needed_lead = 0.0 if X.shape[1] > X.shape[0] else _CLEARLY_BETTER
    for sharpness in _SHARPNESSES:
        candidate = race.challenger({"sharpness": sharpness}, needed_lead)
        if is_selective and needed_lead and race.pilot_lead(candidate) < _PROMISING_PILOT:
            return
        yield candidate
        if race.leader.candidate is not candidate:
            return
        needed_lead = 0.0


def learned_kernel(race: Race, is_selective: bool) -> Iterator[Candidate]:
    """Prefer the learned kernel unless it is far worse, since at a tie it generalises better."""
    data, settings = race.first_stage, race.settings
    # A kernel that suits a few dozen of the classes says nothing of one for hundreds.
    has_all_classes = data.task.n_groups == race.objective.data.task.n_groups
    if not (settings.is_kernel_free and has_all_classes) or _is_text(data):
        return
    # That is not known of several outputs, which share one metric, nor against weighted features.
    must_lead = data.task.n_outputs > 1 or "sharpness" in race.leader.params
    usual = race.challenger({"kernel": "learned"}, 0.0 if must_lead else _UNLESS_FAR_WORSE)
    for name in "sharpness", "least_squares":
        usual.choices.pop(name, None)
    squares = _with_least_squares(race, usual)
    is_asked_for = settings.space.start.get("kernel") == "learned"
    if is_selective and not is_asked_for and not _may_repay_learning(race, squares or usual):
        return
    yield squares if squares and _can_take_all_rows(race, squares) else usual


def log_target(race: Race, is_selective: bool) -> Iterator[Candidate]:
    """Prefer the log target unless it is clearly worse: scores hardly see the small values."""
    # The user's ranges for these would be in the target's own units.
    has_own_units = {"C", "epsilon"} & race.settings.space.entries.keys()
    if not has_own_units and _is_skewed(race.objective.data.task):
        yield race.challenger({"log_target": True}, _UNLESS_WORSE)


def usual_loss(race: Race, is_selective: bool) -> Iterator[Candidate]:
    """The learned kernel without least squares, where there is a reason to doubt those.

    Squares follow outliers, and can lose a class that lies between two others. Elsewhere the folds
    would choose between the two losses by chance.
    """
    tried = [trial for trial in race.search.trials if trial.usable and trial.has_known_noise]
    if not tried or not (best := max(tried, key=lambda trial: trial.score)).candidate:
        return
    choices, task = dict(best.candidate.choices), race.first_stage.task
    del choices["least_squares"]
    if not _has_small_classes(race.first_stage):
        choices.pop("multi_class", None)
    usual = Candidate(choices, _CLEARLY_BETTER)
    if not is_selective or race.objective.steering.name not in _SUITED_BY_SQUARES:
        yield usual
    elif task.n_groups > 2 and race.pilot_lead(usual) > _PROMISING_PILOT:
        yield replace(usual, needed_lead=0.0)
    elif task.outputs[0].classes is None and _has_outliers(race.held_out(best)):
        # Outliers make the score too noisy to judge by, so the pilot's absolute errors decide.
        thin = {"epsilon": race.first_probe(usual)["epsilon"] * _THIN_TUBE}
        robust = Candidate(choices | thin, _UNLESS_FAR_WORSE)
        if race.pilot_lead(robust) > _CLEARLY_BETTER:
            yield robust


def balanced_classes(race: Race, is_selective: bool) -> Iterator[Candidate]:
    """Balance the classes if no model finds the rare one, and so rows are ranked by chance.

    Balanced weights restore the ranking, and the threshold takes their bias back out. A score that
    weighs the classes alike gets the weights without the threshold.
    """
    task, settings = race.first_stage.task, race.settings
    is_free = settings.params.class_weight is None and "class_weight" not in settings.space.entries
    if not is_free or task.n_groups != 2:
        return
    totals = np.bincount(task.y, task.weights)
    if (rare_share := totals.min() / totals.sum()) >= _RARE_SHARE:
        return
    if race.objective.steering.name in _FOR_RARE_CLASSES:
        yield Candidate({"class_weight": "balanced"}, 0.0)
        return
    if race.leader.params.get("least_squares"):  # Its decisions follow the chances already.
        return
    held_out = race.held_out(race.leader)
    mistakes = np.average(held_out.predicted != held_out.task.y, weights=held_out.task.weights)
    if mistakes >= _AS_MANY_MISTAKES * rare_share:
        choices = {"class_weight": "balanced", "threshold": math.log(totals[0] / totals[1])}
        yield Candidate(choices, _UNLESS_WORSE)


@dataclass(frozen=True)
class Effort:
    name: str
    proposals: tuple[Proposal, ...] = ()
    is_selective: bool = False
    """Whether it proposes only what may pay, and refines only the contenders."""
    evals: int | None = None
    """The most that refining a challenger may take, for each parameter that is searched."""
    default_merit: Merit | None = None
    """It takes the place of "parsimony"."""

    def candidates(self, race: Race) -> Iterator[Candidate]:
        """One at a time, since each proposal looks at how the earlier candidates did."""
        for propose in self.proposals:
            yield from propose(race, self.is_selective)

    def merit(self, given: Merit) -> Merit:
        return self.default_merit if self.default_merit and given == Parsimony() else given


_PROPOSALS = (
    one_versus_rest,
    linear_kernel,
    bounded_target,
    straight_trend,
    other_scalers,
    feature_weights,
    learned_kernel,
    log_target,
    usual_loss,
    balanced_classes,
)
EFFORTS = {
    "standard": Effort("standard"),
    "auto": Effort(
        "auto", _PROPOSALS, is_selective=True, evals=3, default_merit=FOR_THE_BEST_SCORE
    ),
    "thorough": Effort("thorough", _PROPOSALS, evals=7, default_merit=FOR_THE_BEST_SCORE),
}


def effort_for(settings: Settings) -> Effort:
    """Here "auto" means "standard" if the user fixed the kernel, its start or a Psi merit."""
    is_plain = settings.space.starts_plain or isinstance(settings.merit, Psi)
    if settings.effort == "auto" and (is_plain or not settings.is_kernel_free):
        return EFFORTS["standard"]
    return EFFORTS[settings.effort]


def _with_least_squares(race: Race, candidate: Candidate) -> Candidate | None:
    """None if the user has set something that only the usual loss has, or that suits only that."""
    settings, data, entries = race.settings, race.objective.data, race.settings.space.entries
    one_each = {"multi_class": "ovr"} if data.task.n_groups > 2 else {}
    has_class_weights = settings.params.class_weight or "class_weight" in entries
    if (
        {"C", "epsilon"} & entries.keys()
        or (one_each and settings.multi_class == "ovo")
        or (has_class_weights and data.task.n_outputs > 1)
        or (settings.solver == "exact" and not race.fits_squares_exactly)
        or isinstance(kernel_of(candidate.choices["kernel"]), GivenKernel | Sigmoid)
    ):
        return None
    return replace(candidate, choices=candidate.choices | {"least_squares": True} | one_each)


def _can_take_all_rows(race: Race, squares: Candidate) -> bool:
    return race.fits_squares_exactly or race.landmarks_suffice(squares)


def _may_repay_learning(race: Race, candidate: Candidate) -> bool:
    """Whether the learned kernel is promising enough to be worth its cost."""
    data = race.first_stage
    if not _has_room_to_gain(race):
        return False
    if len(data) < len(race.objective.stages.low_rank):
        return True  # A subsample says little of what it will learn from more rows.
    if data.task.n_groups == 2:  # Only here does it often gain nothing.
        return race.pilot_lead(candidate) > _PROMISING_PILOT
    return data.X.shape[1] <= _WIDE or race.pilot_lead(candidate) > _HOPELESS_PILOT


def _has_room_to_gain(race: Race) -> bool:
    """With very few rows or mistakes, no folds could show that another model is better."""
    if len(race.first_stage) < _FEWEST_ROWS:
        return False
    held_out = race.held_out(race.leader)
    return int(np.count_nonzero(held_out.predicted != held_out.task.y)) >= _FEWEST_MISTAKES


def _has_small_classes(data: Data) -> bool:
    return bool(np.median(np.bincount(data.task.groups)) < data.X.shape[1])


def _has_outliers(held_out: Predictions) -> bool:
    errors = held_out.row_losses()
    return bool(np.sqrt(np.mean(errors**2)) > _HEAVY_TAILS * errors.mean())


def _is_text(data: Data) -> bool:
    """Whether the rows are like bags of words: very wide, nearly empty, and no table's levels."""
    if (X := data.X).shape[1] < _FEWEST_WORDS or data.terms:
        return False
    filled = X.nnz if is_sparse(X) else np.count_nonzero(X)
    return bool(filled < _MOST_FILL * X.shape[0] * X.shape[1])


def _count_non_binary(X: Features) -> int:
    """The features that have more than two values."""
    return int(np.count_nonzero(~ColumnSummary.of(X).two_valued()))


def _has_straight_trend(data: Data) -> bool:
    """Whether the dates explain some of one target, with like slopes in the early and late rows."""
    dates, task = date_features(data), data.task
    if not len(dates) or task.classes is not None or task.n_outputs > 1 or len(data) < _FEWEST_ROWS:
        return False
    days = dense_columns(data.X, dates)
    trend = days @ trend_of(data, np.arange(len(data)))[dates]
    if trend.var() < _LEAST_TREND * task.unit**2:
        return False
    halves = np.array_split(np.argsort(trend), 2)
    # Each half's own trend, as a multiple of the whole's.
    slopes = [np.cov(days @ trend_of(data, half)[dates], trend, bias=True)[0, 1] for half in halves]
    return all(1 / _MOST_BEND < slope / trend.var() < _MOST_BEND for slope in slopes)


def _is_skewed(task: Task) -> bool:
    """Whether it is one positive target, with a long upper tail that its logarithm lacks."""
    y = task.y[~task.wild]
    if task.classes is not None or task.n_outputs > 1 or task.y.min() <= 0 or y.min() == y.max():
        return False
    return _skewness(y) > max(_SKEWED, 2 * abs(_skewness(np.log(y))))


def _skewness(values: Floats) -> float:
    return float((((values - values.mean()) / values.std()) ** 3).mean())
