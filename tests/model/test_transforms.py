"""What follows from a transform's class alone: its file, the checks on it, serving and ONNX."""

import subprocess
import sys
from dataclasses import dataclass
from typing import Annotated

import numpy as np
import onnxruntime
import pytest
from scipy import sparse

from svmtune import SVC, SVR, load, save, serve, to_onnx
from svmtune.model.file import read_archive, write_archive
from svmtune.model.kernels import kernel_of
from svmtune.model.transforms import Columns, Shape, Transform, dense_columns, with_columns
from svmtune.runtime.arrays import Floats
from svmtune.training.params import Params
from tests.reference import kernel_matrix

X = np.random.default_rng(0).lognormal(size=(40, 3)) - [0, 1, 0]
Y = np.log(X[:, 0]) + X[:, 1]


@dataclass(frozen=True)
class Logarithms(Transform):
    columns: Columns
    units: Annotated[Floats, Shape("columns", positive=True)]
    floor: float

    kind = "test logarithms"

    @classmethod
    def fit(cls, X, floor, examples):
        assert examples.y is None
        columns = np.flatnonzero(X.min(axis=0) > 0)
        return cls(columns, dense_columns(X, columns).mean(axis=0), floor)

    def apply(self, X):
        values = dense_columns(X, self.columns).clip(self.floor)
        values /= self.units
        return with_columns(X, self.columns, np.where(values > 1, np.log1p(values), values < 0.5))


@dataclass(frozen=True)
class Custom(Transform):
    """Each of these works on an array, and has no ONNX node."""

    formula: str

    kind = "test custom"

    @classmethod
    def fit(cls, X, formula, examples):
        return cls(formula)

    def apply(self, X):
        return UNTRACEABLE[self.formula](X)


UNTRACEABLE = {
    "function": lambda X: np.sort(X, axis=1),
    "ufunc": np.arctan,
    "method": lambda X: X.cumsum(axis=1),
    "branch": lambda X: X if X[:, [0]].sum(axis=0) > 0 else -X,
    "values": np.asarray,
    "reversed": lambda X: X[:, ::-1],
    "rows": lambda X: X[::-1, [0, 1, 2]],
}


@pytest.fixture
def fitted_with(monkeypatch):
    def fit(*step):
        monkeypatch.setattr(Params, "recipe", (step,))
        return SVR().fit(X, Y)

    return fit


def test_a_new_transform_is_saved_served_and_exported(fitted_with, tmp_path):
    model = fitted_with(Logarithms, np.float32(0.25))
    save(model, path := tmp_path / "model.svm")
    session = onnxruntime.InferenceSession(to_onnx(model).SerializeToString())
    np.testing.assert_array_equal(load(path).predict(X), model.predict(X))
    np.testing.assert_allclose(serve.load(path).predict(X), model.predict(X), atol=1e-12)
    np.testing.assert_allclose(session.run(None, {"X": X})[0], model.predict(X), atol=1e-12)
    assert session.run(None, {"X": X[:0]})[0].shape == (0,)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("columns", np.array([2, 0])),
        ("columns", np.array([0, 3])),
        ("columns", np.array([0.0, 2.0])),
        ("units", np.ones(3)),
        ("units", np.ones((2, 1))),
        ("units", np.array([1.0, 0.0])),
        ("units", np.array([1.0, np.inf])),
        ("units", [1.0, 1.0]),
        ("floor", "low"),
    ],
)
def test_a_file_whose_entry_does_not_fit_the_fields_is_refused(fitted_with, tmp_path, name, value):
    save(fitted_with(Logarithms, 0.25), path := tmp_path / "model.svm")
    document = read_archive(path.read_bytes())
    document["transforms"][0][name] = value
    with path.open("wb") as file:
        write_archive(document, file)
    with pytest.raises(ValueError, match="is damaged"):
        load(path)


@pytest.mark.parametrize("formula", UNTRACEABLE)
def test_a_transform_that_cannot_be_traced_is_named(fitted_with, formula):
    with pytest.raises(ValueError, match="'test custom' transform cannot be exported to ONNX"):
        to_onnx(fitted_with(Custom, formula))


def test_an_array_without_a_shape_is_refused_before_it_is_saved():
    @dataclass(frozen=True)
    class Shapeless(Transform):
        values: Floats
        kind = "test shapeless"

        def apply(self, X):
            return X

    with pytest.raises(TypeError, match=r"cannot hold Shapeless\.values"):
        Shapeless(np.ones(2)).stored()


def test_two_transforms_cannot_share_a_kind():
    with pytest.raises(TypeError, match="Logarithms has 'test logarithms'"):
        type("Twin", (Transform,), {"kind": Logarithms.kind})


@pytest.mark.parametrize("name", ["linear", "poly", "rbf", "laplacian", "matern"])
def test_a_formula_takes_sparse_vectors(name):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(30, 20)) * (rng.random((30, 20)) < np.linspace(0, 1, 20) ** 2)
    kernel = kernel_of(name, {"gamma": 0.1})
    rows[:, -1] += 1e6 * bool(kernel.distance_power)
    expected = kernel_matrix(rows[:9], rows, name, **kernel.params) - kernel.offset
    for some in rows[:9], sparse.csr_matrix(rows[:9]):
        found = kernel.between(some, sparse.csr_matrix(rows))
        np.testing.assert_allclose(found, expected, atol=1e-7)


def test_a_new_process_finds_the_transforms_without_compiled_code(tmp_path):
    save(SVC(kernel="learned", scale="quantile", sharpness=1).fit(X, Y > 0), tmp_path / "m.svm")
    program = (
        "import sys, svmtune.serve; svmtune.serve.load('m.svm').predict([[1, 2, 3]]); "
        "print([name for name in ('numba', 'scipy', 'svmtune.solver') if name in sys.modules])"
    )
    found = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    assert found == "[]\n"
