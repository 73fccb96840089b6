import numpy as np
import pytest
from scipy import sparse

from svmtune.model.transforms import Examples, transformed
from svmtune.model.transforms.scaling import Scaling
from svmtune.training.params import SCALES, Params
from svmtune.training.trainer import fit_transforms

RNG = np.random.default_rng(0)
COLUMNS = {
    "ordinary": RNG.normal(50, 7, 100),
    "two-valued": np.tile([2.0, 2.0, 2.0, 7.0], 25),
    "rare indicator": np.arange(100) < 2,
    "rare amounts": np.r_[300.0, 400.0, np.zeros(98)],
    "constant": np.full(100, 0.1),
    "empty": np.zeros(100),
}
X = np.column_stack(list(COLUMNS.values()))


def test_auto_standardises_without_blowing_up_rare_values():
    scaled = dict(zip(COLUMNS, Scaling.fit(X, "auto").apply(X).T, strict=True))
    assert (scaled["ordinary"].mean(), scaled["ordinary"].std()) == pytest.approx((0, 1))
    assert set(scaled["two-valued"]) == {0, 1}
    np.testing.assert_allclose(scaled["rare indicator"], COLUMNS["rare indicator"])
    assert np.mean(scaled["rare amounts"][:2] ** 2) == pytest.approx(1)
    assert not scaled["constant"].any()
    assert not scaled["empty"].any()


@pytest.mark.parametrize("method", SCALES)
def test_sparse_rows_scale_as_dense_ones_and_rare_columns_stay_sparse(method):
    dense, scaled = (
        transformed(rows, fit_transforms(Params(scale=method).recipe, rows, Examples()))
        for rows in (X, sparse.csr_matrix(X))
    )
    np.testing.assert_allclose(scaled.toarray(), dense, atol=1e-12)
    assert scaled[:, 2:4].nnz == 4
