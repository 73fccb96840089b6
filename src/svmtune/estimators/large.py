"""Large input on its way into an estimator: a sample in memory, and the rest read in parts."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from svmtune.estimators.partitions import Partitioned, Survey
from svmtune.training.data import Data, sampled


@dataclass(frozen=True)
class Given:
    """What `fit` was given or, for a Dask collection, the same of its sample."""

    X: Any
    y: Any
    weights: Any
    groups: Any
    survey: Survey | None = None

    def data(self, read: Callable[[Any, Any, Any], Data], *, may_sample: bool) -> Data:
        data = read(self.X, self.y, self.weights)
        if self.survey:
            return self.survey.with_whole(data.in_float64())
        return sampled(data) if may_sample else data.in_float64()

    @property
    def is_partitioned(self) -> bool:
        return Partitioned.is_one(self.X)

    def surveyed(self, estimator: Any, client: Any) -> "Given":
        """A Dask collection gives way to its sample. The client must stay open for the fit."""
        if not self.is_partitioned:
            return self
        partitioned = Partitioned.of(self.X, self.y, self.weights, self.groups)
        survey = partitioned.survey(client, has_classes=estimator._TASK == "classification")
        return Given(*survey.sample, survey)
