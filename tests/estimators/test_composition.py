import pickle
import subprocess
import sys

import numpy as np
import pytest
from sklearn import config_context, datasets
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.metrics import get_scorer
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale

from svmtune import SVC, SVR, Range, TunedSVC, TunedSVR, load, save

FRAME, LABELS = datasets.load_wine(return_X_y=True, as_frame=True)
X, Y = scale(FRAME), LABELS.to_numpy()
K = X @ X.T
MODELS = {
    "SVR": (SVR(scale="auto"), FRAME, LABELS),
    "SVR without vectors": (SVR(epsilon=5), X, Y),
    "TunedSVR": (TunedSVR(scoring=["r2", "neg_max_error"], max_evals=4), FRAME, LABELS),
    "calibrated SVC": (SVC(probability=True), X, Y == 1),
    "calibrated TunedSVC": (
        TunedSVC(probability=True, max_evals=4),
        FRAME,
        LABELS.map("abc".__getitem__),
    ),
    "threshold": (
        TunedSVC(tune_threshold=True, space={"C": 0.1, "gamma": 0.02}, scoring="f1"),
        X,
        Y == 1,
    ),
    "class weights": (
        TunedSVC(
            space={"class_weight": [{0: 2.0}, "balanced"], "C": Range(None, None, log=True)},
            max_evals=9,
        ),
        X,
        Y,
    ),
    "precomputed SVC": (SVC(kernel="precomputed", probability=True), K, Y),
    "precomputed TunedSVR": (TunedSVR("precomputed", max_evals=4), K, Y),
}


def through_a_file(model, folder):
    save(model, folder / "model")
    return load(folder / "model")


def through_a_pickle(model, folder):
    return pickle.loads(pickle.dumps(model))


@pytest.mark.parametrize("name", MODELS)
def test_a_saved_or_pickled_model_answers_and_refits_as_before(name, tmp_path):
    template, rows, y = MODELS[name]
    model = clone(template).fit(rows, y)
    copies = [copy(model, tmp_path) for copy in (through_a_file, through_a_pickle)]
    for copy in *copies, clone(copies[0]).fit(rows, y):
        assert copy.get_params() == template.get_params()
        for method in "predict", "decision_function", "predict_proba":
            if hasattr(model, method):
                np.testing.assert_array_equal(
                    getattr(copy, method)(rows), getattr(model, method)(rows)
                )
        for attribute in "best_params_", "best_score_", "best_score_error_", "threshold_":
            assert getattr(copy, attribute, None) == getattr(model, attribute, None)


def test_a_kernel_function_is_refused_by_save(tmp_path):
    with pytest.raises(ValueError, match="holds no code"):
        save(TunedSVC(lambda A, B: A @ B.T, max_evals=1).fit(X, Y), tmp_path / "model")


@pytest.mark.parametrize("kind", [TunedSVC, TunedSVR])
def test_feature_names_are_kept_and_checked(kind):
    tuner = kind(max_evals=2).fit(FRAME, LABELS)
    assert tuner.feature_names_in_.tolist() == list(FRAME)
    np.testing.assert_array_equal(tuner.predict(FRAME[FRAME.columns[::-1]]), tuner.predict(FRAME))
    with pytest.raises(ValueError, match=f"lacks the column '{FRAME.columns[0]}'"):
        tuner.predict(FRAME.iloc[:, 1:])


def test_a_tuner_ends_a_pipeline_inside_cross_val_score():
    pipeline = make_pipeline(StandardScaler(), PCA(4), TunedSVC(max_evals=7))
    folds = KFold(3, shuffle=True, random_state=0)
    assert cross_val_score(pipeline, FRAME, LABELS, cv=folds).mean() > 0.93


@pytest.mark.parametrize("kind", [TunedSVC, TunedSVR])
def test_a_pipeline_passes_on_weights_and_groups_with_routing_or_without(kind):
    weights, groups = 1 + np.arange(len(Y)) % 3, np.arange(len(Y)) // 4
    tuner = kind(max_evals=2)
    expected = clone(tuner).fit(X, Y, weights, groups).best_score_
    assert clone(tuner).fit(X, Y, weights).best_score_ != expected
    assert clone(tuner).fit(X, Y, None, groups).best_score_ != expected

    step = kind.__name__.lower()
    named = {f"{step}__sample_weight": weights, f"{step}__groups": groups}
    assert make_pipeline(clone(tuner)).fit(X, Y, **named)[-1].best_score_ == expected
    with config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(tuner.set_fit_request(sample_weight=True))
        assert pipeline.fit(X, Y, sample_weight=weights, groups=groups)[-1].best_score_ == expected


@pytest.mark.parametrize(
    ("kind", "steering", "other"),
    [(TunedSVC, "neg_log_loss", "accuracy"), (TunedSVR, "neg_mean_squared_error", "r2")],
)
def test_score_is_the_one_that_steered(kind, steering, other, tmp_path):
    settings = {"probability": True} if kind is TunedSVC else {}
    tuner = kind(scoring=[other, steering], refit=steering, max_evals=2, **settings).fit(X, Y)
    expected = get_scorer(steering)(tuner.best_estimator_, X, Y, sample_weight=Y + 1)
    assert tuner.score(X, Y, Y + 1) == expected < 0
    assert through_a_file(tuner, tmp_path).score(X, Y, Y + 1) == expected


def test_a_plain_svm_needs_nothing_of_the_tuners():
    program = (
        "import sys; from svmtune import SVC, SVR; "
        "print([name for name in sys.modules if name.startswith('svmtune.tuning')])"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[]"


def test_a_subclass_may_assign_the_classes():
    class Named(SVC):
        def fit(self, X, y):
            names, codes = np.unique(y, return_inverse=True)
            super().fit(X, codes)
            self.classes_ = names
            return self

    assert Named().fit([[0], [1]], ["no", "yes"]).predict([[1], [0]]).tolist() == ["yes", "no"]
