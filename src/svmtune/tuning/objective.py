"""What a `Search` optimises: anything that turns a point into a trial."""

from abc import ABC, abstractmethod
from typing import Any

from svmtune.svm.params import Point
from svmtune.tuning.cluster.resident import Host
from svmtune.tuning.trial import Trial
from svmtune.workers import Resources


class Objective(ABC):
    """A cluster's workers each get a copy, which is pickled before the first evaluation.

    `n_rows` is the size of the subsample to evaluate on, for an objective that has several.
    """

    @abstractmethod
    def key(self, point: Point, n_rows: int) -> str:
        """The evaluation's name in a checkpoint, which later releases must keep."""

    @abstractmethod
    def evaluate(self, point: Point, n_rows: int, resources: Resources) -> Trial:
        """It calls `resources.workers.check` wherever it may be interrupted."""

    def evaluate_on(self, host: Host, point: Point, n_rows: int) -> Trial:
        """On a cluster's worker."""
        return self.evaluate(point, n_rows, host.resources)

    def column(self, point: Point) -> object:
        """A grid's consecutive points go to one worker if they agree in this."""
        return object()

    def cost(self, trial: Trial, resources: Resources) -> float | None:
        """The seconds of the final fit at a trial's point, if a time budget must cover them."""
        return None

    def stored(self, trial: Trial) -> Any:
        """A trial as a checkpoint holds it."""
        return trial.findings()

    def restored(self, point: Point, stored: Any) -> Trial:
        return Trial.from_findings(point, stored)

    def is_whole(self, trial: Trial, n_rows: int) -> bool:
        """Whether a restored trial has every score and every split that `evaluate` gives."""
        return True
