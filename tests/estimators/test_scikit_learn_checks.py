import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from svmtune import SVC, SVR, NuSVC, NuSVR, OneClassSVM, TunedOneClassSVM, TunedSVC, TunedSVR

# scikit-learn's own SVC fails these too: gamma="scale" ignores weights, and so do folds.
WEIGHT_EQUIVALENCE = {
    f"check_sample_weight_equivalence_on_{kind}_data": "a weight is not exactly a repetition"
    for kind in ("dense", "sparse")
}
# And its NuSVC fails this one.
EXTREME_WEIGHTS = {"check_class_weight_classifiers": "such weights leave no feasible nu"}
# These want exactly the share `contamination` of the training rows flagged.
TRAINING_SHARE = dict.fromkeys(
    ("check_outliers_fit_predict", "check_outliers_train"), "the share is that of new rows"
)


def expected_failures(estimator):
    if isinstance(estimator, TunedOneClassSVM):
        return WEIGHT_EQUIVALENCE | TRAINING_SHARE
    return WEIGHT_EQUIVALENCE | (EXTREME_WEIGHTS if isinstance(estimator, NuSVC) else {})


@pytest.mark.filterwarnings("ignore::svmtune.SvmtuneWarning")
@parametrize_with_checks(
    [SVC(), SVR(), NuSVC(), NuSVR(), OneClassSVM(), TunedSVC(), TunedSVR(), TunedOneClassSVM()],
    expected_failed_checks=expected_failures,
)
def test_scikit_learns_conventions_hold(estimator, check):
    check(estimator)
