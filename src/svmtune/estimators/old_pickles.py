"""Opening estimators that were pickled before a fitted SVM was one `Model`.

Such a pickle names classes that no longer exist. Each is unpickled as a bag of its attributes, and
the estimator then builds its model from those.
"""

import sys
from types import ModuleType, SimpleNamespace
from typing import Any, get_args

from svmtune.data.layout import TableLayout
from svmtune.data.treatments import Treatment
from svmtune.model.function import DecisionFunction
from svmtune.model.kernels import kernel_of
from svmtune.model.model import Model, SolveReport
from svmtune.model.output import Classes, Values
from svmtune.model.transforms import Transform, transformed
from svmtune.model.transforms.ranks import Ranks
from svmtune.model.transforms.scaling import Scaling, Weights

_FORMER_CLASSES = {
    "svmtune.svm.machine": ["Machine"],
    "svmtune.svm.quantiles": ["Knots"],
    "svmtune.svm.scaling": ["Scaling"],
    "svmtune.svm.training": ["Trained", "SolveReport"],
    "svmtune.kernels.formulas": ["Kernel"],
}

for _module, _classes in _FORMER_CLASSES.items():
    sys.modules[_module] = ModuleType(_module)
    vars(sys.modules[_module]).update(dict.fromkeys(_classes, SimpleNamespace))

sys.modules["svmtune.files.tables.layout"] = ModuleType("svmtune.files.tables.layout")
vars(sys.modules["svmtune.files.tables.layout"]).update(
    {kind.__name__: kind for kind in (TableLayout, *get_args(Treatment))}
)


def upgraded_state(state: dict[str, Any]) -> dict[str, Any]:
    """An SVM's pickled attributes, as this release has them."""
    if "_trained" not in state:
        return state
    state = dict(state)
    trained = state.pop("_trained")
    machine = trained.machine
    state["_model"] = Model(
        _transforms(machine.scaling),
        _function(machine),
        Classes(state.pop("classes_"), state.pop("class_weight_"), state.pop("_calibration"))
        if "classes_" in state
        else Values(),
        trained.support,
        machine.vectors,
        SolveReport(**vars(trained.report)),
        state.pop("layout_", None),
    )
    if "_folded_machine" in state:
        state["_folded_function"] = _function(state.pop("_folded_machine"))
    return state


def _transforms(scaling: Any) -> tuple[Transform, ...]:
    if scaling is None:
        return ()
    ranks = [] if scaling.knots is None else [Ranks(**vars(scaling.knots))]
    weights = [] if scaling.weights is None else [Weights(scaling.weights)]
    return (*ranks, Scaling(scaling.offset, scaling.spread), *weights)


def _function(machine: Any) -> DecisionFunction:
    return DecisionFunction(
        kernel_of(machine.kernel.function or machine.kernel.name, vars(machine.kernel)),
        transformed(machine.vectors, _transforms(machine.scaling)),
        machine.group_sizes,
        machine.coefficients,
        machine.intercepts,
    )
