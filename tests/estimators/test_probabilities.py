import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn import datasets, svm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.metrics import balanced_accuracy_score, log_loss
from sklearn.model_selection import StratifiedKFold, cross_val_predict, train_test_split
from sklearn.preprocessing import scale

from svmtune import SVC, TunedSVC, load, save
from tests.reference import dense

IRIS = datasets.load_iris(return_X_y=True)
CANCER = datasets.load_breast_cancer(return_X_y=True)
FOLDS = StratifiedKFold(3, shuffle=True, random_state=0)


def log_loss_ratio(X, y):
    """Ours over scikit-learn's, on held-out rows."""
    ours, theirs = (
        log_loss(y, cross_val_predict(model, X, y, cv=FOLDS, method="predict_proba"))
        for model in (SVC(probability=True), CalibratedClassifierCV(svm.SVC(), ensemble=False))
    )
    return ours / theirs


@pytest.mark.parametrize("name", ["breast_cancer", "wine", "iris"])
def test_log_loss_is_as_good_as_scikit_learns_calibration(name):
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    assert log_loss_ratio(scale(X), y) <= 1.03


@pytest.mark.parametrize(
    "name", ["binary/heart_scale", "binary/diabetes_scale", "multiclass/vehicle_scale"]
)
def test_log_loss_is_as_good_on_public_sets(public_set, name):
    X, y = public_set(name)
    assert log_loss_ratio(dense(X), y) <= 1.03


@pytest.mark.filterwarnings("ignore::svmtune.SvmtuneWarning")
@pytest.mark.parametrize("model", [SVC, TunedSVC])
@pytest.mark.parametrize(
    "rows", [[0, 1, 50, 51, 100, 101], [50, 51, 100, 101], range(70, 150), range(150)], ids=len
)
def test_labels_decisions_and_probabilities_agree(model, rows):
    X, y = IRIS
    model = model(probability=True).fit(X[rows], y[rows])
    probabilities, decisions = model.predict_proba(X), model.decision_function(X)
    np.testing.assert_array_equal(model.predict(X), model.classes_[probabilities.argmax(axis=1)])
    implied = (
        softmax(decisions, axis=1) if decisions.ndim == 2 else expit(np.c_[-decisions, decisions])
    )
    np.testing.assert_allclose(probabilities, implied)
    np.testing.assert_allclose(np.exp(model.predict_log_proba(X)), probabilities, rtol=1e-12)
    assert model.score(X[rows], y[rows]) > 0.8


def test_a_class_of_one_row_can_be_calibrated():
    X, y = IRIS[0][:101], IRIS[1][:101]
    assert SVC(probability=True).fit(X, y).score(X, y) > 0.98


def test_noise_gets_the_classes_shares_and_weights_move_them():
    X, y = np.random.default_rng(0).normal(size=(400, 3)), np.arange(400) % 4 == 0
    plain = SVC(probability=True).fit(X, y)
    weighted = SVC(probability=True).fit(X, y, sample_weight=np.where(y, 3, 1))
    assert plain.predict_proba(X)[:, 1].mean() == pytest.approx(0.25, abs=0.02)
    assert weighted.predict_proba(X)[:, 1].mean() == pytest.approx(0.5, abs=0.03)
    assert weighted.predict_proba(X)[:, 1].std() < 0.05


def test_the_tuners_log_loss_foretells_that_on_new_rows():
    X, y = datasets.make_classification(3000, 6, flip_y=0.1, random_state=0)
    tuner = TunedSVC(probability=True, scoring="neg_log_loss", max_evals=7).fit(X[:600], y[:600])
    assert tuner.best_score_ == pytest.approx(
        -log_loss(y[600:], tuner.predict_proba(X[600:])), abs=0.05
    )


def test_probabilities_exist_only_on_request():
    assert not hasattr(SVC(), "predict_proba")
    assert not hasattr(TunedSVC(), "predict_log_proba")
    with pytest.raises(ValueError, match="Fit it again"):
        SVC().fit(*IRIS).set_params(probability=True).predict_proba(IRIS[0])


def unbalanced():
    X = np.random.default_rng(0).normal(size=(3000, 6))
    X, y = X[:, 1:], (X[:, 0] + X[:, 1] + X[:, 2] > 2).astype(int)
    return train_test_split(X, y, train_size=500, random_state=0)


def test_class_weights_move_the_choice_and_leave_the_probabilities_true(tmp_path):
    X, X_new, y, y_new = unbalanced()
    plain, calibrated = (
        SVC(class_weight="balanced", probability=flag).fit(X, y) for flag in (False, True)
    )
    save(calibrated, tmp_path / "model")
    calibrated = load(tmp_path / "model")
    before, after = (each.predict(X_new)[y_new == 1].mean() for each in (plain, calibrated))
    assert after > before - 0.03
    assert calibrated.predict_proba(X_new)[:, 1].mean() == pytest.approx(y.mean(), abs=0.02)


@pytest.mark.parametrize("probability", [False, True])
def test_a_tuned_threshold_raises_the_score_on_new_rows(probability):
    X, X_new, y, y_new = unbalanced()
    space = {"C": 1, "gamma": 0.1}
    settings = {"scoring": "balanced_accuracy", "space": space, "probability": probability}
    plain, moved = (TunedSVC(tune_threshold=flag, **settings).fit(X, y) for flag in (False, True))
    before, after = (balanced_accuracy_score(y_new, each.predict(X_new)) for each in (plain, moved))
    assert after > before + 0.05
    assert moved.threshold_ < 0 == plain.threshold_
    decisions = moved.decision_function(X_new)
    np.testing.assert_allclose(decisions, plain.decision_function(X_new) - moved.threshold_)
    np.testing.assert_array_equal(moved.predict(X_new), decisions > 0)
    if probability:
        np.testing.assert_array_equal(moved.predict_proba(X_new), plain.predict_proba(X_new))


@pytest.mark.parametrize(
    ("model", "data", "message"),
    [
        (TunedSVC(tune_threshold=True), IRIS, "needs two classes"),
        (SVC(threshold=0.5), IRIS, "needs two classes"),
        (TunedSVC(tune_threshold=True, scoring=lambda model, X, y: 0), CANCER, "make_scorer"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_threshold_is_refused_where_it_has_no_meaning(model, data, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*data)
