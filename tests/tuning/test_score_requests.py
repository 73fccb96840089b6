"""A scorer's own word, by `set_score_request`, on whether it is weighted."""

import numpy as np
import pytest
from sklearn import config_context
from sklearn.metrics import accuracy_score, make_scorer
from sklearn.model_selection import KFold

from svmtune import SVC, TunedSVC
from tests.tuning.long.rows import rings

X, Y = rings(150, blur=0.8)
WEIGHTS, FOLDS = 1 + Y + np.arange(150) % 3, KFold(3)
POINT = {"C": 10.0, "gamma": 2.0}


def requesting(request):
    with config_context(enable_metadata_routing=True):
        return make_scorer(accuracy_score).set_score_request(sample_weight=request)


def accuracy(model, rows, weighted):
    weights = WEIGHTS[rows] if weighted else None
    return accuracy_score(Y[rows], model.predict(X[rows]), sample_weight=weights)


@pytest.mark.parametrize("routing", [True, False])
@pytest.mark.parametrize(("asked", "weighted"), [(True, True), (False, False), ("other", False)])
def test_weights_train_the_model_and_reach_the_score_as_requested(asked, weighted, routing):
    tuner = TunedSVC(space=POINT, scoring=requesting(asked), cv=FOLDS, scale=None, tol=1e-6)
    models = [
        (SVC(**POINT, scale=None, tol=1e-6).fit(X[train], Y[train], WEIGHTS[train]), test)
        for train, test in FOLDS.split(X)
    ]
    expected = np.mean([accuracy(model, test, weighted) for model, test in models])
    with config_context(enable_metadata_routing=routing):
        assert tuner.fit(X, Y, WEIGHTS).best_score_ == pytest.approx(expected)
        assert tuner.score(X, Y, WEIGHTS) == accuracy(tuner, slice(None), weighted)
        assert tuner.nested_score(X, Y, WEIGHTS).score == pytest.approx(expected)


def test_a_checkpoint_of_weighted_scores_is_not_taken_for_unweighted_ones(tmp_path):
    tuner = TunedSVC(space=POINT, scoring=requesting(True), checkpoint=tmp_path / "search")
    tuner.fit(X, Y, WEIGHTS).set_params(scoring=requesting(False))
    with pytest.raises(ValueError, match="the unweighted scores"):
        tuner.fit(X, Y, WEIGHTS)
