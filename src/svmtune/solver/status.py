"""How a solve ended."""

from enum import StrEnum


class Status(StrEnum):
    """How a solve ended, from best to worst."""

    SOLVED = "solved"
    PRECISION_LIMIT = "precision limit"
    WORK_LIMIT = "work limit"
    TIME_LIMIT = "time limit"  # Only in the model files of earlier releases.
    UNBOUNDED = "unbounded"

    @classmethod
    def worst(cls, statuses: "list[Status]") -> "Status":
        return max(statuses, key=list(cls).index)
