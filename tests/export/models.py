"""Small fitted models of every kernel, transform and task, with rows to try them on."""

import warnings

import numpy as np
import pandas as pd
from hypothesis import strategies as st

from svmtune import SVC, SVR, NuSVC, OneClassSVM, SvmtuneWarning, TunedSVC, TunedSVR, compress

KERNELS = ["linear", "poly", "sigmoid", "rbf", "laplacian", "matern", "learned", "tanimoto"]
TASKS = [
    "two",
    "four",
    "two calibrated",
    "four calibrated",
    "weighted",
    "rest",
    "rest calibrated",
    "low rank",
    "value",
    "log",
    "nu",
    "one",
]


def numbers(n_rows, seed):
    X = np.random.default_rng(seed).normal(size=(n_rows, 5)) * [1, 30, 1, 0, 1] + [0, 500, 0, 2, 0]
    X[:, 4] = X[:, 4] > 0.5
    return X, X[:, 0] + (X[:, 1] - 500) * X[:, 2] / 40 + X[:, 4]


def table(n_rows, seed):
    (X, y), rng = numbers(n_rows, seed), np.random.default_rng(seed)
    frame = pd.DataFrame({"size": X[:, 0], "label": X[:, 2]})
    frame["member"] = np.where(X[:, 4], "yes", "no")
    frame["town"] = rng.choice(["Ayr", "Ely", "Åre"], n_rows)
    frame["flag"] = X[:, 0] > 0
    frame["grade"] = pd.Categorical(np.resize([1.0, 30, 2, np.nan], n_rows))
    frame.loc[::7, "size"] = np.nan
    frame.loc[::9, "town"] = None
    return frame, y


def in_four_classes(y):
    return np.array(["a", "b", "c", "d"])[np.digitize(y, [-0.5, 0.3, 1.1])]


def fitted(task, kernel, X, y, **options):
    options |= {"kernel": kernel}
    four = in_four_classes(y)
    model, y = {
        "two": (SVC(**options), y > 0.3),
        "four": (SVC(**options), four),
        "two calibrated": (SVC(probability=True, **options), np.where(y > 0.3, 7, -2)),
        "four calibrated": (SVC(probability=True, **options), four),
        "weighted": (SVC(probability=True, class_weight="balanced", **options), y > 1),
        "rest": (SVC(multi_class="ovr", **options), four),
        "rest calibrated": (SVC(multi_class="ovr", probability=True, **options), four),
        "low rank": (SVC(solver="low-rank", **options), four),
        "value": (SVR(**options), y),
        "log": (SVR(log_target=True, **options), np.exp(y / 2)),
        "nu": (NuSVC(nu=0.3, **options), y > 0.3),
        "one": (OneClassSVM(nu=0.2, kernel=kernel, scale=options.get("scale")), None),
        "labels": (TunedSVC(kernel, max_evals=1), np.c_[y > 0, y > 1].astype(int)),
        "targets": (TunedSVR(kernel, max_evals=1), np.c_[y, 100 * y**2]),
    }[task]
    with warnings.catch_warnings(action="ignore", category=SvmtuneWarning):
        return model.fit(X, y)


@st.composite
def cases(draw, kernels=KERNELS):
    """A model, and new rows for it."""
    task, kernel = (
        draw(st.sampled_from([*TASKS, "labels", "targets"])),
        draw(st.sampled_from(kernels)),
    )
    kernel = "matern" if kernel == "learned" and task in ("one", "labels", "targets") else kernel
    rows, seed = draw(st.sampled_from([numbers, numbers, table])), draw(st.integers(0, 99))
    X, y = rows(90, seed)
    if (
        rows is numbers
        and (scale := draw(st.sampled_from(["auto", "range", "quantile"]))) == "auto"
    ):
        X[3, 0] = 99999
    options = {
        "scale": scale if rows is numbers else "auto",
        "sharpness": draw(st.sampled_from([0, 0, 1])),
    }
    model = fitted(task, kernel, X, y, **options)
    if draw(st.integers(0, 3)) == 0:
        with warnings.catch_warnings(action="ignore", category=SvmtuneWarning):
            model = compress(model, X, max_vectors=6)
    return model, rows(40, seed + 1)[0]


def assert_same_answers(model, X, answers):
    """`answers` has, by the name of a method, what something else gave for it."""
    assert "predict" in answers
    for method, found in answers.items():
        expected = getattr(model, method)(X)
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-6, err_msg=method)
        else:
            np.testing.assert_array_equal(found, expected, err_msg=method)


def answers_of(other, model, X):
    methods = ("predict", "decision_function", "predict_proba")
    return {name: getattr(other, name)(X) for name in methods if hasattr(model, name)}
