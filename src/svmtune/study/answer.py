"""What one method found on one problem."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, get_type_hints

from svmtune.tuning.merit import Psi
from svmtune.tuning.trial import Trial


@dataclass(frozen=True)
class Answer:
    problem: str
    method: str
    evaluations: int
    accuracy: float
    sv_rate: float
    C: float
    gamma: float
    inexact: int
    """How many of the evaluations stopped short of the solver's tolerance."""

    @classmethod
    def restored(cls, stored: dict[str, Any]) -> "Answer":
        """From its fields as JSON. It raises if one is missing or is of another type."""
        return cls(**{name: kind(stored[name]) for name, kind in get_type_hints(cls).items()})

    @classmethod
    def among(cls, problem: str, method: str, trials: Sequence[Trial], merit: Psi) -> "Answer":
        """The finished solve of lowest merit, and of equals the first."""
        exact = [trial for trial in trials if trial.usable]
        if not exact:
            raise ValueError(
                f"{problem}: the solver finished none of the points of {method}. Scale the "
                "features, or raise max_steps."
            )
        best = min(exact, key=lambda trial: merit(trial.score, trial.sv_rate))
        return cls(
            problem,
            method,
            len(trials),
            best.score,
            best.sv_rate,
            C=2.0 ** best.params["log2_C"],
            gamma=2.0 ** best.params["log2_gamma"],
            inexact=len(trials) - len(exact),
        )
