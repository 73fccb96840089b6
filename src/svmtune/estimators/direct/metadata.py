"""Which of `fit`'s keyword arguments go to the estimator, to each scorer and to the splitter."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from sklearn import get_config
from sklearn.model_selection import GroupKFold
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from svmtune.training.folds import is_fold_count
from svmtune.tuning.scoring import takes_weights

Scorers = Mapping[str, Callable[..., float]]


@dataclass(frozen=True)
class Metadata:
    fit: dict[str, Any]
    score: dict[str, dict[str, Any]]
    """By the scorer's name."""
    split: dict[str, Any]


def is_routing() -> bool:
    return bool(get_config()["enable_metadata_routing"])


def router(search: Any, scorers: Scorers) -> MetadataRouter:
    # A number of folds wants the groups, as a grouped splitter does.
    splitter = GroupKFold() if is_fold_count(search.cv) else search.cv
    routes = MetadataRouter(owner=type(search).__name__)
    routes.add(estimator=search.estimator, method_mapping=_from_fit("fit"))
    routes.add(splitter=splitter, method_mapping=_from_fit("split"))
    for place, (name, scorer) in enumerate(scorers.items()):
        mapping = _from_fit("score")
        if place == 0:
            mapping.add(caller="score", callee="score")
        routes.add(**{f"scorer_{name}": scorer}, method_mapping=mapping)
    return routes


def for_fit(search: Any, scorers: Scorers, params: Mapping[str, Any]) -> Metadata:
    if not is_routing():
        return by_convention(scorers, params)
    routed = process_routing(search, "fit", **params)
    scores = {name: dict(routed[f"scorer_{name}"]["score"]) for name in scorers}
    return Metadata(dict(routed["estimator"]["fit"]), scores, dict(routed["splitter"]["split"]))


def by_convention(scorers: Scorers, params: Mapping[str, Any]) -> Metadata:
    """Groups are the splitter's, and weights reach both fit and score."""
    fit = {name: value for name, value in params.items() if name != "groups"}
    weights = {} if fit.get("sample_weight") is None else {"sample_weight": fit["sample_weight"]}
    scores = {name: weights if takes_weights(scorer) else {} for name, scorer in scorers.items()}
    return Metadata(fit, scores, {"groups": params.get("groups")})


def for_score(search: Any, steering: str, params: Mapping[str, Any]) -> dict[str, Any]:
    if not is_routing():
        return dict(params)
    return dict(process_routing(search, "score", **params)[f"scorer_{steering}"]["score"])


def _from_fit(callee: str) -> MethodMapping:
    return MethodMapping().add(caller="fit", callee=callee)
