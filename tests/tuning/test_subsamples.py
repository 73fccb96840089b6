import numpy as np
import pytest
from sklearn import datasets

from svmtune import TunedSVC
from svmtune.tuning.validation import stage_sizes
from tests.reference import model_kkt_gap

X, Y = datasets.make_moons(1500, noise=0.25, random_state=0)


@pytest.mark.parametrize(
    ("n_rows", "subsample", "sizes"),
    [
        (6000, "auto", [6000]),
        (6001, "auto", [3000, 6001]),
        (50_000, "auto", [3000, 12_000]),
        (250_000, "auto", [3000, 12_000, 48_000]),
        (250_000, None, [250_000]),
        (400, 500, [400]),
    ],
)
def test_subsamples_grow_fourfold(n_rows, subsample, sizes):
    assert stage_sizes(n_rows, subsample) == sizes


def test_the_choice_is_made_on_the_largest_subsample_and_fitted_exactly_on_all_rows():
    tuner = TunedSVC("rbf", subsample=200, scale=None).fit(X, Y)
    sizes = tuner.cv_results_["n_rows"]
    assert np.unique(sizes).tolist() == [200, 800]
    assert sizes[tuner.best_index_] == 800
    assert {sizes[point["index"]] for point in tuner.pareto_front_} == {800}
    assert model_kkt_gap(tuner.best_estimator_, X, Y) <= 1e-3
    assert tuner.score(X, Y) > 0.93


def test_a_rare_class_survives_subsampling():
    rows, labels = np.r_[X, np.full((10, 2), 4.0)], np.r_[Y, np.full(10, 2)]
    settings = {"subsample": 100, "scoring": "balanced_accuracy"}
    assert TunedSVC(effort="standard", **settings).fit(rows, labels).best_score_ > 0.93
    assert (TunedSVC(**settings).fit(rows, labels).predict(rows[-10:]) == 2).all()
