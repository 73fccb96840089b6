import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import svm
from sklearn.model_selection import KFold, cross_val_score

from svmtune import SVC, SVR, TunedSVC, compress, save, serve

RNG = np.random.default_rng(0)
BITS = (RNG.random((200, 120)) < np.r_[[0.5] * 10, [0.02] * 110]).astype(float)
BITS[[3, 50, 170]] = 0
VALUES = BITS[:, :3].sum(axis=1) + 0.2 * RNG.normal(size=200)
GRAM = 1 - cdist(BITS > 0, BITS > 0, "jaccard")


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_it_answers_as_libsvm_does_on_the_jaccard_matrix(form, tmp_path):
    ours = SVR(kernel="tanimoto", tol=1e-7).fit(form(BITS[:150]), VALUES[:150])
    theirs = svm.SVR(kernel="precomputed", tol=1e-7).fit(GRAM[:150, :150], VALUES[:150])
    save(ours, tmp_path / "model")
    for model in ours, serve.load(tmp_path / "model"):
        expected = theirs.predict(GRAM[:, :150])
        np.testing.assert_allclose(model.predict(form(BITS)), expected, atol=1e-5)
    assert set(ours.feature_importances_.argsort()[-3:]) == {0, 1, 2}


def test_counts_and_negative_values_follow_the_formula():
    X = RNG.normal(size=(60, 5))
    products, y = X @ X.T, X[:, 0] > 0
    gram = products / (products.diagonal() + products.diagonal()[:, None] - products)
    ours = SVC(kernel="tanimoto", tol=1e-7).fit(X, y)
    theirs = svm.SVC(kernel="precomputed", tol=1e-7).fit(gram, y)
    np.testing.assert_allclose(ours.decision_function(X), theirs.decision_function(gram), atol=1e-5)
    assert np.mean(compress(ours, X, max_vectors=5).predict(X) == y) > 0.9


def test_a_tuner_leaves_fingerprints_unscaled_and_shares_no_matrix_with_another_kernel():
    options = {"cv": KFold(4), "scoring": "roc_auc", "tol": 1e-6, "effort": "standard"}
    tuner = TunedSVC(["poly", "tanimoto"], max_evals=20, **options).fit(BITS, VALUES > 1.5)
    results = zip(tuner.cv_results_["params"], tuner.cv_results_["mean_test_score"], strict=True)
    params, score = next(each for each in results if each[0]["kernel"] == "tanimoto")
    theirs = svm.SVC(kernel="precomputed", C=params["C"], tol=1e-6)
    expected = cross_val_score(theirs, GRAM, VALUES > 1.5, cv=KFold(4), scoring="roc_auc")
    assert score == pytest.approx(expected.mean(), abs=1e-3)
    assert tuner.best_estimator_.scale is None
