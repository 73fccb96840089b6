"""A well-tuned support vector machine in seconds."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from svmtune.data.reading import read_data
    from svmtune.estimators.direct_search import DirectSearchCV
    from svmtune.estimators.shipping import compress, explain, load, save, to_onnx, to_sklearn
    from svmtune.estimators.shortcut import GridSearchCV
    from svmtune.estimators.svms import SVC, SVR, NuSVC, NuSVR, OneClassSVM
    from svmtune.estimators.tuners import TunedOneClassSVM, TunedSVC, TunedSVR
    from svmtune.runtime.messages import SvmtuneWarning
    from svmtune.search import Range, minimize
    from svmtune.tuning.merit import Parsimony, Psi

__version__ = "0.1.0"
__all__ = [
    "SVC",
    "SVR",
    "DirectSearchCV",
    "GridSearchCV",
    "NuSVC",
    "NuSVR",
    "OneClassSVM",
    "Parsimony",
    "Psi",
    "Range",
    "SvmtuneWarning",
    "TunedOneClassSVM",
    "TunedSVC",
    "TunedSVR",
    "compress",
    "explain",
    "load",
    "minimize",
    "read_data",
    "save",
    "to_onnx",
    "to_sklearn",
]

# Imported on first use, so that `svmtune --help` need not wait for scikit-learn and Numba.
_HOMES = {
    "SVC": "estimators.svms",
    "SVR": "estimators.svms",
    "DirectSearchCV": "estimators.direct_search",
    "GridSearchCV": "estimators.shortcut",
    "NuSVC": "estimators.svms",
    "NuSVR": "estimators.svms",
    "OneClassSVM": "estimators.svms",
    "Parsimony": "tuning.merit",
    "Psi": "tuning.merit",
    "Range": "search",
    "SvmtuneWarning": "runtime.messages",
    "TunedOneClassSVM": "estimators.tuners",
    "TunedSVC": "estimators.tuners",
    "TunedSVR": "estimators.tuners",
    "compress": "estimators.shipping",
    "to_onnx": "estimators.shipping",
    "to_sklearn": "estimators.shipping",
    "explain": "estimators.shipping",
    "load": "estimators.shipping",
    "minimize": "search",
    "read_data": "data.reading",
    "save": "estimators.shipping",
}


def __getattr__(name: str) -> Any:
    if name == "serve":
        return import_module("svmtune.serve")
    if name not in _HOMES:
        raise AttributeError(f"module 'svmtune' has no attribute {name!r}")
    return getattr(import_module(f"svmtune.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
