import numpy as np
import pytest
from sklearn import svm
from sklearn.datasets import make_classification
from sklearn.gaussian_process.kernels import Matern
from sklearn.model_selection import StratifiedKFold, cross_val_score

from svmtune import SVC, SVR, TunedSVC, load, save

X, Y = make_classification(200, 6, flip_y=0.1, random_state=0)


def gram(gamma):
    return Matern(length_scale=gamma**-0.5, nu=1.5)(X)


@pytest.mark.parametrize("gamma", [1e-3, 0.2, 30.0])
def test_a_fit_agrees_with_scikit_learns_kernel(gamma):
    K, common = gram(gamma), {"C": 4, "tol": 1e-7}
    ours = SVC(kernel="matern", gamma=gamma, **common).fit(X, Y)
    theirs = svm.SVC(kernel="precomputed", **common).fit(K, Y)
    assert ours.decision_function(X) == pytest.approx(theirs.decision_function(K), abs=1e-4)
    ours = SVR(kernel="matern", gamma=gamma, **common).fit(X, X[:, 0])
    theirs = svm.SVR(kernel="precomputed", **common).fit(K, X[:, 0])
    assert ours.predict(X) == pytest.approx(theirs.predict(K), abs=1e-4)


def test_the_search_scores_its_folds_with_that_kernel():
    folds = StratifiedKFold(4)
    tuner = TunedSVC(kernel="matern", scale=None, cv=folds, scoring="roc_auc", tol=1e-6).fit(X, Y)
    for row, point in enumerate(tuner.cv_results_["params"]):
        peer = svm.SVC(kernel="precomputed", C=point["C"], tol=1e-6)
        expected = cross_val_score(peer, gram(point["gamma"]), Y, cv=folds, scoring="roc_auc")
        found = [tuner.cv_results_[f"split{k}_test_score"][row] for k in range(4)]
        assert found == pytest.approx(expected, abs=0.002)


def test_a_saved_model_keeps_the_kernel(tmp_path):
    model = TunedSVC(kernel="matern").fit(X, Y)
    save(model, tmp_path / "model")
    expected = model.decision_function(X)
    np.testing.assert_array_equal(load(tmp_path / "model").decision_function(X), expected)
