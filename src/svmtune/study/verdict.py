"""The paper's success rule, Dolan and Moré's performance ratios, and the figures made from them."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from statistics import fmean
from typing import Any

from svmtune.study.answer import Answer
from svmtune.study.lattice import GRID_SIZE

Result = Mapping[str, Any]
"""An answer's fields, and `solved`."""

_LEAST_ACCURACY, _MOST_SUPPORT = 0.95, 1.2
# An answer exactly on a threshold passes, whichever way the product happens to round.
_ROUNDING = 1e-12


@dataclass(frozen=True)
class Summary:
    """One method's figures. Shares are fractions of all the problems."""

    method: str
    most_efficient: float
    solved: float
    tau: float
    """The factor at which its profile reaches `solved`. NaN if it solved nothing."""
    mean_evaluations: float
    evaluations_saved: float
    """Against the grid."""


def judge(answers: Sequence[Answer]) -> list[Result]:
    """An answer fails if it is far from the best accuracy or the lowest rate on its problem."""

    def is_solved(answer: Answer) -> bool:
        rivals = [rival for rival in answers if rival.problem == answer.problem]
        least_accuracy = _LEAST_ACCURACY * max(rival.accuracy for rival in rivals) - _ROUNDING
        most_support = _MOST_SUPPORT * min(rival.sv_rate for rival in rivals) + _ROUNDING
        return answer.accuracy >= least_accuracy and answer.sv_rate <= most_support

    return [asdict(answer) | {"solved": is_solved(answer)} for answer in answers]


def performance_ratios(results: Iterable[Result]) -> dict[str, list[float]]:
    """By method and problem, its evaluations over the fewest that solved it. Infinite if failed."""
    costs: dict[str, dict[str, float]] = defaultdict(dict)
    fewest: dict[str, float] = {}
    for result in results:
        problem, method = result["problem"], result["method"]
        if problem in costs[method]:
            raise ValueError(f"There are two results of {method} on {problem}.")
        cost = costs[method][problem] = result["evaluations"] if result["solved"] else math.inf
        fewest[problem] = min(cost, fewest.get(problem, math.inf))
    for method, own in costs.items():
        if missing := [problem for problem in fewest if problem not in own]:
            raise ValueError(f"There is no result of {method} on {missing[0]}.")
    return {
        method: [own[name] / fewest[name] if own[name] < math.inf else math.inf for name in fewest]
        for method, own in costs.items()
    }


def summarise(results: Sequence[Result]) -> list[Summary]:
    summaries = []
    for method, ratios in performance_ratios(results).items():
        finite = [ratio for ratio in ratios if ratio < math.inf]
        mean = fmean(result["evaluations"] for result in results if result["method"] == method)
        summaries.append(
            Summary(
                method,
                most_efficient=finite.count(1) / len(ratios),
                solved=len(finite) / len(ratios),
                tau=max(finite, default=math.nan),
                mean_evaluations=mean,
                evaluations_saved=1 - mean / GRID_SIZE,
            )
        )
    return summaries
