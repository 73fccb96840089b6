"""`save` and `load`: a fitted model as one file. docs/model-files.md describes the format."""

from pathlib import Path
from typing import Any

import numpy as np

from svmtune import __version__
from svmtune.data.layout import OPTIONAL_FIELDS, Layout
from svmtune.data.source import FilePath, Source, access_error, printable_name
from svmtune.data.writing import write_atomically
from svmtune.estimators.model_writing import describe_model
from svmtune.model.archive import FORMAT, SIGNATURE, VERSION, Document, opened, write_archive
from svmtune.runtime.arrays import deferred
from svmtune.tuning.checkpoint import LATER_PARAMETERS

# What is read becomes a public estimator, and saving need not wait for those to be imported.
_estimators = deferred("svmtune.estimators.estimator_reading")
_imported = deferred("svmtune.estimators.imported")
_libsvm = deferred("svmtune.export.libsvm_format")

_ESTIMATORS_OF_VERSION_1 = {"SVC", "SVR"}
_STEPS_OF_VERSION_1 = {"ranks", "affine", "weights"}
_KERNELS_OF_VERSION_1 = {"linear", "poly", "sigmoid", "rbf", "laplacian", "precomputed"}


def save(model: Any, path: FilePath, *, layout: Layout | None = None) -> None:
    """Write a fitted estimator of this package to one file, which replaces `path` only when whole.

    `layout` is that of the `Dataset` that the model was trained on. With it, the command line
    reads other files into the same columns, and spells labels as the training file did.
    """
    if isinstance(model, str | Path):
        raise TypeError("save takes the model first and then the path.")
    described = _describe(model, layout)
    version = _oldest_version(described)
    document = {"format": FORMAT, "version": version, "written_by": __version__, **described}
    with write_atomically(path) as file:
        write_archive(document, file)


def load(path: FilePath) -> Any:
    """Read the estimator that `save` wrote, or a model of LIBSVM's svm-train.

    Either file holds only data, so no code is run.
    """
    name = printable_name(path)
    try:
        with Path(path).open("rb") as file:
            head = file.read(_libsvm.HEAD_BYTES)
            if not (head.startswith(SIGNATURE) or _libsvm.is_libsvm_model(head)):
                raise ValueError(f"{name} is not a model file written by svmtune or by svm-train.")
            content = head + file.read()
    except OSError as error:
        raise access_error(error, "read", name) from None
    if content.startswith(SIGNATURE):
        return opened(content, name, _restore)
    return _imported.import_model(_libsvm.read_libsvm_model(Source(name, content)))


def _describe(model: Any, layout: Layout | None) -> Document:
    own_layout = getattr(model, "layout_", None)
    if not getattr(model, "_TAKES_ANY_WIDTH", False):
        return describe_model(model, layout or own_layout)
    if own_layout is None or layout not in (None, own_layout):
        return _describe(_imported.of_fixed_width(model), layout)
    return _describe(_imported.of_fixed_width(model), None) | {"takes_any_width": True}


def _oldest_version(document: Document) -> int:
    """So that the file also opens in the releases that know no later version."""
    columns = (document["layout"] or {}).get("columns", [])
    if any(OPTIONAL_FIELDS & column.keys() for column in columns):
        return VERSION
    return 1 if _fits_version_1(document) else 2


def _fits_version_1(document: Document) -> bool:
    kernel, search = document["machine"]["kernel"]["name"], document["search"]
    estimators = [document["estimator"], *([search["tuner"]] if search else [])]
    return (
        document["estimator"]["kind"] in _ESTIMATORS_OF_VERSION_1
        and "columns" not in document["features"]
        and {step["kind"] for step in document["transforms"]} <= _STEPS_OF_VERSION_1
        and all(np.isfinite(step.get("spread", 1.0)).all() for step in document["transforms"])
        and not (document.get("takes_any_width") and kernel == "precomputed")
        and "compression" not in document
        and not any(LATER_PARAMETERS & each["params"].keys() for each in estimators)
        and "preferences" not in document["output"]
        and kernel in _KERNELS_OF_VERSION_1
    )


def _restore(document: Document) -> Any:
    estimator = _estimators.restore_estimator(document)
    return _imported.of_any_width(estimator) if document.get("takes_any_width") else estimator
