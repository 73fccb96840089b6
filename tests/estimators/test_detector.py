import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from svmtune import SvmtuneWarning, TunedOneClassSVM, load, save


@pytest.mark.parametrize(("width", "share"), [(3, 0.05), (300, 0.05), (10, 0.2)])
def test_it_flags_its_share_of_clean_new_rows(width, share):
    rng = np.random.default_rng(0)
    fits = [TunedOneClassSVM(share).fit(rng.normal(size=(100, width))) for _ in range(6)]
    flagged = np.mean([fit.predict(rng.normal(size=(500, width))) < 0 for fit in fits])
    assert flagged == pytest.approx(share, rel=0.5)


def test_groups_keep_the_share_for_new_groups():
    rng, groups = np.random.default_rng(0), np.arange(60).repeat(4)
    X, new = (
        rng.normal(size=(60, 20))[groups] + rng.normal(0, 0.1, (240, 20)),
        rng.normal(size=(500, 20)),
    )
    apart, together = (
        TunedOneClassSVM().fit(X, groups=each).predict(new) for each in (None, groups)
    )
    assert np.mean(together < 0) < 0.12 < np.mean(apart < 0)


def test_a_table_and_a_wide_sparse_matrix_are_saved_with_their_threshold(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"size": rng.normal(size=80), "kind": rng.choice(["a", "b"], 80)})
    wide = sparse.hstack(
        [sparse.csr_array(rng.normal(size=(80, 3))), sparse.csr_array((80, 10**5))]
    )
    for X in table, wide.tocsr():
        save(detector := TunedOneClassSVM(0.1).fit(X), tmp_path / "model")
        assert 4 <= np.sum(detector.predict(X) < 0) <= 10
        np.testing.assert_array_equal(load(tmp_path / "model").predict(X), detector.predict(X))


def test_too_few_rows_for_the_share_are_warned_of():
    with pytest.warns(SvmtuneWarning, match="about 1 in 11"):
        TunedOneClassSVM().fit(np.arange(10.0)[:, None])


def test_one_wild_cell_hides_no_other_outlier():
    X = np.random.default_rng(0).normal(size=(200, 4))
    X[:5, 0] = 8, 9, -8, 12, 1000
    assert TunedOneClassSVM().fit(X).predict(X[:5]).tolist() == [-1] * 5


def test_a_change_in_a_column_that_was_constant_is_flagged():
    X = np.random.default_rng(0).normal(size=(200, 3)) * [1, 1, 0]
    assert TunedOneClassSVM().fit(X).predict([[0, 0, 0], [0, 0, 9]]).tolist() == [1, -1]
