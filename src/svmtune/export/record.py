"""A fitted model with its parameters and its search: all that is saved, exported or reported."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

from svmtune.data.layout import Layout, TableLayout
from svmtune.model.model import Model

if TYPE_CHECKING:  # A plain SVM loads nothing of the tuners.
    from svmtune.tuning.trial import SearchResult


@dataclass(frozen=True)
class Searched:
    """The search that chose a model's parameters."""

    kind: str
    """The tuner's name, "TunedSVC" or "TunedSVR"."""
    params: Mapping[str, Any]
    """The tuner's parameters. One that is left out has its default."""
    result: "SearchResult"

    def pareto_front(self) -> list[dict[str, Any]]:
        from svmtune.tuning.merit import finalists, pareto_front

        trials = self.result.trials
        return [
            {
                "index": trials.index(trial),
                "params": dict(trial.params),
                "score": trial.score,
                "sv_rate": trial.sv_rate,
            }
            for trial in pareto_front(finalists(trials))
        ]


@dataclass(frozen=True)
class Fitted:
    """A model and how it was made. Saving, exporting and reports take this, not an estimator."""

    kind: str
    """The name of the estimator that fits such a model, such as "SVC"."""
    params: Mapping[str, Any]
    """That estimator's parameters. One that is left out has its default."""
    model: Model
    n_rows: int
    search: Searched | None = None

    def with_model(self, **changes: Any) -> Self:
        return replace(self, model=replace(self.model, **changes))

    def with_layout(self, layout: Layout) -> Self:
        """With the layout of the data file that the model was trained on."""
        own = self.model.layout
        if layout in (own, replace(own, scores=()) if isinstance(own, TableLayout) else own):
            return self
        model = self.model.of_fixed_width()
        if layout.n_features != model.width:
            raise ValueError(
                f"The layout has {layout.n_features} features, and the model {model.width}."
            )
        if model.columns is not None:
            raise ValueError("The model has encoded its table itself, so it takes no other layout.")
        return replace(self, model=replace(model, layout=layout))


@dataclass(frozen=True)
class NotStored:
    """Stands in for a function or a splitter. The model predicts without it; a new fit needs it."""

    description: str
