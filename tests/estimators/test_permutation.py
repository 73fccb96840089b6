import warnings

import numpy as np
import pytest
from sklearn.model_selection import StratifiedKFold, TimeSeriesSplit

from svmtune import TunedSVC, TunedSVR
from svmtune.estimators import permutation

pytestmark = pytest.mark.filterwarnings("ignore::svmtune.SvmtuneWarning")

Y = np.arange(40) % 2
NOISE = np.random.default_rng(0).normal(size=(40, 100))


@pytest.fixture
def searched(monkeypatch):
    """The data of each search, with the true labels first."""
    seen, best_trial = [], permutation.best_trial
    monkeypatch.setattr(
        permutation, "best_trial", lambda data, *rest: seen.append(data) or best_trial(data, *rest)
    )
    return seen


def test_a_clear_effect_gets_the_least_p_value_and_the_tuner_stays_unfitted():
    tuner = TunedSVC("rbf")
    found = tuner.permutation_test(NOISE + Y[:, None], Y, n_permutations=9)
    assert (found.score, found.pvalue, found.null_scores.shape) == (1, 0.1, (9,))
    assert not hasattr(tuner, "n_features_in_")


def test_the_loss_decides_between_equal_scores():
    found = TunedSVC("linear", cv=3, max_evals=1).permutation_test(NOISE[:12], Y[:12], None, 29)
    better, tied = np.sum(found.null_scores > found.score), np.sum(found.null_scores == found.score)
    assert 1 + better < round(30 * found.pvalue) < 1 + better + tied


def test_ties_count_against_the_model():
    assert TunedSVC(max_evals=1).permutation_test(np.ones((8, 1)), Y[:8], None, 4).pvalue == 1


@pytest.mark.parametrize(
    "tuner",
    [
        TunedSVC(),
        TunedSVC("laplacian", cv=StratifiedKFold(3)),
        TunedSVR("rbf", max_evals=5, tol=1e-6),
    ],
)
def test_each_score_is_that_of_a_whole_fit_on_those_labels(tuner, searched):
    found = tuner.permutation_test(NOISE, Y, n_permutations=2)
    fits = [tuner.fit(NOISE, data.task.y).best_score_ for data in searched]
    np.testing.assert_allclose([found.score, *found.null_scores], fits, atol=1e-4)
    assert len({tuple(data.task.y) for data in searched}) == 3


@pytest.mark.parametrize("scheme", ["between groups", "within groups"])
def test_labels_move_as_the_groups_allow(scheme, searched):
    groups = np.arange(40) % 10 if scheme == "between groups" else np.arange(40) // 4
    assert TunedSVC(max_evals=1).permutation_test(NOISE, Y, groups, 3).scheme == scheme
    for data in searched[1:]:
        assert (data.task.y != Y).any()
        totals = sorted(np.bincount(groups, data.task.y))
        assert totals == ([0] * 5 + [4] * 5 if scheme == "between groups" else [2] * 10)
        assert not any({*groups[split.train]} & {*groups[split.test]} for split in data.splits)


def test_a_series_is_shifted(searched):
    TunedSVR(max_evals=1, cv=TimeSeriesSplit(3)).permutation_test(NOISE, np.arange(40.0), None, 2)
    assert searched[1].task.y[0]
    assert all((np.diff(data.task.y) % 40 == 1).all() for data in searched)


def test_only_the_weights_of_classes_follow_the_labels(searched):
    for weights in 1.0 + Y, np.arange(1.0, 41):
        TunedSVC(max_evals=1).permutation_test(NOISE, Y, n_permutations=1, sample_weight=weights)
    np.testing.assert_array_equal(searched[1].task.weights, 1 + searched[1].task.y)
    np.testing.assert_array_equal(searched[3].task.weights, weights)


def test_what_cannot_be_tested_is_refused():
    with pytest.raises(ValueError, match="n_permutations must be"):
        TunedSVC().permutation_test(NOISE, Y, n_permutations=0)
    with pytest.raises(ValueError, match="make_scorer"):
        TunedSVC(scoring=lambda model, X, y: 0).permutation_test(NOISE, Y)


def test_only_a_verbose_tuner_shows_progress(capsys):
    TunedSVC(max_evals=2).fit(NOISE, Y).permutation_test(NOISE, Y, n_permutations=2)
    assert capsys.readouterr() == ("", "")
    tuner = TunedSVC(max_evals=1, verbose=1).fit(NOISE, Y)
    assert f"1 point, best score {tuner.best_score_:.4g} on 40 rows" in capsys.readouterr().err
    tuner.permutation_test(NOISE, Y, n_permutations=2)
    assert f"[{'#' * 20}] 2 of 2 permutations" in capsys.readouterr().err


def test_a_search_in_groups_refuses_a_test_without_them_and_another_searchs_test():
    rng, groups = np.random.default_rng(0), np.arange(24).repeat(4)
    X, y = rng.normal(size=(24, 6))[groups] + rng.normal(0, 0.3, (96, 6)), groups % 2
    tuner = TunedSVC(kernel="rbf")
    ungrouped = tuner.permutation_test(X, y, n_permutations=2)
    with warnings.catch_warnings(action="ignore"):
        tuner.fit(X, y, groups=groups)
    with pytest.raises(ValueError, match="fitted with groups"):
        tuner.permutation_test(X, y)
    with pytest.raises(ValueError, match="test is of another search"):
        tuner.methods_paragraph(ungrouped)
