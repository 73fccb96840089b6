"""A well-tuned support vector machine in seconds."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from svmtune.data.reading import read_data
    from svmtune.estimators.compressing import compress
    from svmtune.estimators.direct_search import DirectSearchCV
    from svmtune.estimators.grid_search import GridSearchCV
    from svmtune.estimators.model_file import load, save
    from svmtune.estimators.nu import NuSVC, NuSVR, OneClassSVM
    from svmtune.estimators.svc import SVC
    from svmtune.estimators.svr import SVR
    from svmtune.estimators.tuned_svc import TunedSVC
    from svmtune.estimators.tuned_svr import TunedSVR
    from svmtune.export.onnx import to_onnx
    from svmtune.export.sklearn import to_sklearn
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
    "TunedSVC",
    "TunedSVR",
    "compress",
    "load",
    "minimize",
    "read_data",
    "save",
    "to_onnx",
    "to_sklearn",
]

# Imported on first use, so that `svmtune --help` need not wait for scikit-learn and Numba.
_HOMES = {
    "SVC": "estimators.svc",
    "SVR": "estimators.svr",
    "DirectSearchCV": "estimators.direct_search",
    "GridSearchCV": "estimators.grid_search",
    "NuSVC": "estimators.nu",
    "NuSVR": "estimators.nu",
    "OneClassSVM": "estimators.nu",
    "Parsimony": "tuning.merit",
    "Psi": "tuning.merit",
    "Range": "search",
    "SvmtuneWarning": "runtime.messages",
    "TunedSVC": "estimators.tuned_svc",
    "TunedSVR": "estimators.tuned_svr",
    "compress": "estimators.compressing",
    "to_onnx": "export.onnx",
    "to_sklearn": "export.sklearn",
    "load": "estimators.model_file",
    "minimize": "search",
    "read_data": "data.reading",
    "save": "estimators.model_file",
}


def __getattr__(name: str) -> Any:
    if name == "serve":
        return import_module("svmtune.serve")
    if name not in _HOMES:
        raise AttributeError(f"module 'svmtune' has no attribute {name!r}")
    return getattr(import_module(f"svmtune.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
