import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from scipy import sparse

from svmtune import SVC, load, save, serve
from tests.export.models import answers_of, assert_same_answers, cases, fitted, numbers, table

SAMPLES = sorted((Path(__file__).parents[1] / "export" / "formats").glob("*.svm"))


@settings(max_examples=30)
@given(cases())
def test_it_gives_the_models_answers(tmp_path_factory, case):
    (model, X), path = case, tmp_path_factory.getbasetemp() / "served.svm"
    save(model, path)
    rows = X.to_dict("records") if hasattr(X, "columns") else X
    assert_same_answers(model, X, answers_of(serve.load(path), model, rows))
    for predictor in model, serve.load(path):
        for method, none in answers_of(predictor, model, X[:0]).items():
            some = getattr(predictor, method)(X)
            np.testing.assert_array_equal(none, some[:0], strict=True)


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: path.stem)
def test_it_opens_every_stored_format(path):
    model = load(path)
    vectors = getattr(model, "best_estimator_", model).support_vectors_[:8]
    X = sparse.csr_matrix(vectors * 1.1)
    assert_same_answers(model, X, answers_of(serve.load(path), model, X))


def test_it_imports_no_library_but_numpy(tmp_path):
    frame, y = table(60, 0)
    model = fitted("four calibrated", "learned", frame, y, scale="auto")
    save(model, tmp_path / "table.svm")
    save(
        SVC(scale="quantile").fit(sparse.csr_matrix(numbers(60, 0)[0]), y > 0),
        tmp_path / "sparse.svm",
    )
    program = """
import sys
before = set(sys.modules)
from svmtune import serve
row = {"size": 0.5, "label": 1, "member": "no", "town": "Ely", "flag": False, "grade": 1}
print(serve.load("table.svm").predict([row])[0])
serve.load("sparse.svm").predict([[0, 500, 0, 2, 1]])
print(*sorted({name.split(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names))
"""
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    label, imported = done.stdout.splitlines()
    assert (
        label
        == model.predict(frame[:1].assign(size=0.5, label=1, member="no", town="Ely", flag=False))[
            0
        ]
    )
    assert [name for name in imported.split() if not name.startswith("_")] == ["numpy", "svmtune"]


def test_bad_rows_and_files_are_refused(tmp_path):
    X, y = numbers(40, 0)
    save(SVC().fit(X, y > 0), path := tmp_path / "model.svm")
    for rows, message in (X[:, :3], "3 features"), (X[0], "matrix"), (X + np.inf, "infinity"):
        with pytest.raises(ValueError, match=message):
            serve.load(path).predict(rows)
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(ValueError, match="damaged"):
        serve.load(path)


@pytest.mark.parametrize("rows", [[], {"a": [], "b": []}, sparse.csr_matrix((0, 5))])
def test_no_rows_get_no_answers(rows, tmp_path):
    X, y = numbers(40, 0)
    save(SVC(probability=True).fit(X, y > 0), path := tmp_path / "model.svm")
    assert serve.load(path).predict(rows).tolist() == []
    assert serve.load(path).predict_proba(rows).shape == (0, 2)
