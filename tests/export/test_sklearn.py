import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from scipy import sparse
from scipy.special import log_softmax

from svmtune import to_sklearn
from tests.export.models import answers_of, assert_same_answers, cases, fitted, numbers


def is_beyond_scikit_learn(model):
    svm = getattr(model, "best_estimator_", model)
    chooses_otherwise = getattr(svm, "probability", False) and (
        (len(svm.classes_) > 2 and svm.multi_class == "ovo") or svm.class_weight
    )
    return chooses_otherwise or type(svm).__name__ == "MultiLabelSVC"


@settings(max_examples=30)
@given(cases(["linear", "poly", "sigmoid", "rbf", "laplacian", "matern"]))
def test_the_pipeline_gives_the_models_answers_without_svmtune(case):
    model, X = case
    if is_beyond_scikit_learn(model):
        with pytest.raises(ValueError, match="cannot express this model: it has no"):
            to_sklearn(model)
        return
    stored = pickle.dumps(to_sklearn(model))
    assert b"svmtune" not in stored
    answers = answers_of(pickle.loads(stored), model, X)
    if "predict_proba" in answers and answers["decision_function"].ndim == 2:
        answers["decision_function"] = log_softmax(answers["decision_function"], axis=1)
    assert_same_answers(model, X, answers)


def test_the_learned_kernel_is_refused_with_what_to_use():
    with pytest.raises(ValueError, match=r"no learned kernel.*to_onnx"):
        to_sklearn(fitted("two", "learned", *numbers(40, 0)))


@pytest.mark.parametrize("trained_on", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("scale", [None, "auto", "quantile"])
@pytest.mark.parametrize(
    ("task", "kernel"), [("four", "rbf"), ("log", "linear"), ("two", "matern")]
)
def test_the_pipeline_of_a_sparse_model_takes_sparse_rows_too(task, kernel, scale, trained_on):
    X, y = numbers(60, 0)
    X[:, 1] = (X[:, 1] - 500) / 30 * (X[:, 0] > 0.5)
    model = fitted(task, kernel, trained_on(X), y, scale=scale)
    others = [sparse.csr_matrix(X), sparse.csc_array(X)] * sparse.issparse(trained_on(X))
    for rows in X, *others:
        assert_same_answers(model, rows, answers_of(to_sklearn(model), model, rows))


def test_a_dense_models_pipeline_is_only_a_scaler_and_an_svm():
    pipeline = to_sklearn(fitted("two", "rbf", *numbers(60, 0), scale="standard"))
    assert list(pipeline.named_steps) == ["standardscaler", "svc"]


def test_a_sparse_model_of_many_features_is_never_made_dense():
    X = sparse.random(50, 100_000, 2e-4, "csr", random_state=0)
    model = fitted("two", "rbf", X, np.arange(50) % 2, scale="auto")
    stored = pickle.dumps(to_sklearn(model))
    assert len(stored) < 2**22  # Dense vectors take 40 MB.
    assert_same_answers(model, X, answers_of(pickle.loads(stored), model, X))
