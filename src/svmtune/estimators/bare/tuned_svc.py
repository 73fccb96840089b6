"""`TunedSVC`'s parameters and predictions."""

import os
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from svmtune.estimators.bare.svc import BareSVC, check_threshold_applies
from svmtune.estimators.bare.tuned import BareTuner
from svmtune.estimators.parameters import check_class_weight
from svmtune.runtime.arrays import Floats, Labels
from svmtune.search.space import is_choices
from svmtune.training.data import Data
from svmtune.training.params import ClassWeight


class BareTunedSVC(BareTuner):
    _TASK = "classification"
    multi_class = "auto"  # For a pickle from before it was a parameter.
    _SEARCHABLE = ("C", "class_weight")

    def __init__(
        self,
        kernel: Any = "auto",
        *,
        method: Any = "mads",
        merit: Any = "parsimony",
        scoring: Any = None,
        refit: bool | str = True,
        cv: Any = 5,
        scale: str | None = "auto",
        space: Mapping[str, Any] | None = None,
        start: Mapping[str, Any] | None = None,
        class_weight: ClassWeight = None,
        probability: bool = False,
        tune_threshold: bool = False,
        multi_class: str = "auto",
        effort: str = "auto",
        solver: str = "auto",
        tol: float = 1e-3,
        subsample: int | str | None = "auto",
        max_evals: int | None = None,
        time_budget: float | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
        callback: Callable[[dict[str, Any]], object] | None = None,
        memory_limit: float | str | None = None,
        n_jobs: int | None = None,
        client: Any = None,
        random_state: Any = 0,
    ) -> None:
        self.kernel = kernel
        self.method = method
        self.merit = merit
        self.scoring = scoring
        self.refit = refit
        self.cv = cv
        self.scale = scale
        self.space = space
        self.start = start
        self.class_weight = class_weight
        self.probability = probability
        self.tune_threshold = tune_threshold
        self.multi_class = multi_class
        self.effort = effort
        self.solver = solver
        self.tol = tol
        self.subsample = subsample
        self.max_evals = max_evals
        self.time_budget = time_budget
        self.checkpoint = checkpoint
        self.callback = callback
        self.memory_limit = memory_limit
        self.n_jobs = n_jobs
        self.client = client
        self.random_state = random_state

    def predict(self, X: Any) -> Labels:
        """The label of each raw row."""
        return self._classifier.predict(X)

    def decision_function(self, X: Any) -> Floats:
        """As `SVC.decision_function`."""
        return self._classifier.decision_function(X)

    @property
    def classes_(self) -> Labels:
        return np.asarray(self._classifier.classes_)

    @property
    def threshold_(self) -> float:
        """What `tune_threshold` took off the decision values. It is part of the model."""
        return self._classifier.threshold

    @property
    def _classifier(self) -> BareSVC:
        classifier: BareSVC = self._best
        return classifier

    def _training_data(self, X: Any, y: Any, sample_weight: Any) -> Data:
        data = self._read(X, y, sample_weight)
        if self.tune_threshold:
            check_threshold_applies("tune_threshold", data.task.n_groups)
        if isinstance(self.space, Mapping):
            entry: Any = self.space.get("class_weight")
            for choice in entry if is_choices(entry) else [entry]:
                check_class_weight(choice, data.task.outputs[0].classes)
                if isinstance(choice, Mapping) and not all(choice.values()):
                    raise ValueError(f"A class_weight in space must not be zero; got {choice!r}.")
        return data

    def _template(self, has_several_outputs: bool) -> BareSVC:
        return BareSVC(class_weight=self.class_weight, probability=self.probability)
