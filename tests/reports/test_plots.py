import io
import subprocess
import sys
from dataclasses import dataclass, field
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from matplotlib.contour import ContourSet
from matplotlib.figure import Figure
from scipy import sparse
from sklearn.datasets import make_blobs, make_moons
from sklearn.exceptions import NotFittedError

from svmtune import SVC, TunedSVC, TunedSVR, explain
from svmtune.plots import (
    plot_decision_boundary,
    plot_explanation,
    plot_pareto_front,
    plot_performance_profile,
    plot_search_path,
)

X, y = make_moons(80, noise=0.3, random_state=0)
BROKEN_MATHTEXT = r"_$\notacommand{$"


@pytest.fixture
def ax():
    """Axes that must still render when the test has drawn on them."""
    figure = Figure()
    yield figure.add_subplot()
    figure.savefig(io.BytesIO(), dpi=30)


@pytest.fixture(scope="module")
def tuner():
    return TunedSVC(["rbf", "linear"], cv=3).fit(X, y)


@dataclass
class Regression:
    """A tuner with a failed point, and a score that is far below the others."""

    params: list
    scores = np.array([-1e6, np.nan, 0.5, 0.7, 0.6, 0.4])
    rates = np.array([0.0, np.nan, 0.2, 0.4, 0.5, 0.9])
    best_index_ = 3
    best_estimator_: SimpleNamespace = field(default_factory=lambda: SimpleNamespace(kernel="rbf"))

    @property
    def cv_results_(self):
        return {"params": self.params, "mean_test_score": self.scores, "sv_rate": self.rates}

    @property
    def pareto_front_(self):
        return [{"index": index, "score": self.scores[index]} for index in (0, 2, 3)]


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def scattered(ax):
    dots = [dots for dots in ax.collections if not isinstance(dots, ContourSet)]
    return [own.get_offsets().tolist() for own in dots]


def test_the_path_joins_the_chosen_kernels_points_in_order_and_stars_the_choice(tuner, ax):
    assert plot_search_path(tuner, ax=ax) is ax
    tried = [[p["C"], p["gamma"]] for p in tuner.cv_results_["params"] if p["kernel"] == "rbf"]
    assert ax.lines[0].get_xydata().tolist() == tried
    assert scattered(ax)[-1] == [[tuner.best_params_["C"], tuner.best_params_["gamma"]]]


def test_a_linear_kernels_path_is_its_score_against_c(tuner, ax):
    plot_search_path(tuner, kernel="linear", ax=ax)
    results = pd.DataFrame(tuner.cv_results_).query("param_kernel == 'linear'")
    assert scattered(ax)[0] == results[["param_C", "mean_test_score"]].to_numpy().tolist()
    assert "chosen" not in legend(ax)


@pytest.mark.parametrize(
    ("fixed", "searched"),
    [({"C": np.inf}, "gamma"), ({"gamma": "scale"}, "C"), ({"gamma": 1.0}, "C"), ({}, "C")],
)
def test_a_failed_point_is_crossed_whichever_parameters_are_searched(ax, fixed, searched):
    params = [{"C": 2.0**k, "gamma": 3.0**k, "epsilon": 0.1} | fixed for k in range(6)]
    plot_search_path(Regression(params), ax=ax)
    assert ax.get_xlabel() == searched
    assert "no score" in legend(ax)
    assert len(scattered(ax)[0]) == 5


def test_the_front_is_the_tuners_over_one_series_a_kernel(tuner, ax):
    assert plot_pareto_front(tuner, ax=ax) is ax
    front = [[point["sv_rate"], point["score"]] for point in tuner.pareto_front_]
    assert ax.lines[0].get_xydata().tolist() == front
    assert legend(ax)[:2] == ["rbf kernel", "linear kernel"]
    assert sum(map(len, scattered(ax)[:2])) == tuner.n_evals_


def test_a_regression_tuner_is_drawn_like_a_classifier():
    tuner = TunedSVR("rbf", cv=3, max_evals=9).fit(X, X[:, 0] ** 2)
    left, right = Figure().subplots(1, 2)
    assert len(scattered(plot_search_path(tuner, ax=left))[0]) == 9
    assert scattered(plot_pareto_front(tuner, ax=right))[-1][0][1] == tuner.best_score_


def test_one_wild_score_does_not_flatten_the_front(ax):
    plot_pareto_front(Regression([{"C": 1.0}] * 6), ax=ax)
    assert 0.3 < ax.get_ylim()[0] < 0.4
    assert "far below" in legend(ax)


def test_the_profile_steps_at_each_ratio_and_spells_names_as_given(ax):
    costs = {BROKEN_MATHTEXT: (10, 40, 5), "other": (30, 20, 7)}
    results = [
        {"problem": problem, "method": method, "evaluations": cost, "solved": cost != 5}
        for method, own in costs.items()
        for problem, cost in enumerate(own)
    ]
    assert plot_performance_profile(results, ax=ax) is ax
    first, second = (line.get_xydata().tolist() for line in ax.lines)
    assert first == [[1, 1 / 3], [2, 2 / 3], [6, 2 / 3]]
    assert second == [[1, 2 / 3], [3, 1], [6, 1]]
    assert legend(ax) == list(costs)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_the_boundary_and_margins_lie_where_the_decision_is_0_and_1(ax, form):
    model = SVC(C=10, scale="auto").fit(form(100 * X), y)
    assert plot_decision_boundary(model, form(100 * X), y, ax=ax) is ax
    curves = [own for own in ax.collections if isinstance(own, ContourSet) and not own.filled]
    assert {level for own in curves for level in own.levels} == {-1, 0, 1}
    for own in curves:
        for level, path in zip(own.levels, own.get_paths(), strict=True):
            assert model.decision_function(path.vertices) == pytest.approx(level, abs=0.01)
    assert scattered(ax)[-1] == (100 * X)[model.support_].tolist()


def test_a_tuner_of_three_named_classes_and_columns_keeps_the_names(ax):
    rows, codes = make_blobs(45, centers=3, random_state=0)
    frame = pd.DataFrame(rows, columns=[BROKEN_MATHTEXT, "US$ to CA$"])
    labels = np.array(["$a$", BROKEN_MATHTEXT, "c"])[codes]
    plot_decision_boundary(TunedSVC(max_evals=2).fit(frame, labels), frame, labels, ax=ax)
    assert legend(ax) == ["$a$", BROKEN_MATHTEXT, "c", "support vector"]
    assert [ax.get_xlabel(), ax.get_ylabel()] == list(frame.columns)


def test_what_cannot_be_drawn_is_refused_with_the_reason(tuner, ax):
    wide = np.hstack([X, X])
    with pytest.raises(ValueError, match="this has 4"):
        plot_decision_boundary(SVC().fit(wide, y), wide, y, ax=ax)
    with pytest.raises(ValueError, match="79 rows of 2 features"):
        plot_decision_boundary(tuner, X, y[1:], ax=ax)
    with pytest.raises(ValueError, match="not 'poly'"):
        plot_search_path(tuner, kernel="poly", ax=ax)
    with pytest.raises(TypeError, match="needs a tuner"):
        plot_pareto_front(SVC().fit(X, y), ax=ax)
    with pytest.raises(NotFittedError):
        plot_search_path(TunedSVC(), ax=ax)
    with pytest.raises(NotFittedError):
        plot_decision_boundary(TunedSVC(), X, y, ax=ax)
    with pytest.raises(ValueError, match="at least one result"):
        plot_performance_profile([], ax=ax)


def test_pyplot_is_used_only_when_no_axes_are_given():
    script = """
import sys
import matplotlib.figure
from svmtune.plots import plot_performance_profile as plot

matplotlib.use("agg")
results = [{"problem": "p", "method": "m", "evaluations": 1, "solved": True}]
plot(results, ax=matplotlib.figure.Figure().add_subplot())
assert "matplotlib.pyplot" not in sys.modules
assert plot(results) is sys.modules["matplotlib.pyplot"].gca()
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_plots_follow_the_steering_score_and_the_front_keeps_to_one_sample_size():
    X, y = make_moons(900, noise=0.3, random_state=0)
    tuner = TunedSVC(scoring=["accuracy", "roc_auc"], refit="roc_auc", subsample=150).fit(X, y)
    results = pd.DataFrame(tuner.cv_results_)
    largest = results[results.n_rows == results.n_rows.max()]
    ax = plot_pareto_front(tuner, ax=Figure().subplots())
    drawn = {tuple(point) for marks in ax.collections for point in marks.get_offsets().tolist()}
    assert drawn == set(zip(largest.sv_rate, largest.mean_test_roc_auc, strict=True))


@pytest.mark.parametrize("plot", [plot_search_path, plot_pareto_front])
def test_a_legend_covers_neither_the_points_nor_the_title(tuner, plot):
    ax = plot(tuner, ax=Figure(layout="constrained").add_subplot())
    ax.figure.draw_without_rendering()
    box = ax.get_legend().get_window_extent()
    assert ax.bbox.y1 <= box.y0 < box.y1 <= ax.figure.bbox.y1
    assert not (ax.get_title() and box.overlaps(ax.title.get_window_extent()))


def test_all_rows_contributions_are_coloured_by_the_columns_own_values(ax):
    frame = pd.DataFrame({"falls": X[:, 0], "kind": np.array(["a", "b", "c"])[np.arange(80) % 3]})
    found = explain(TunedSVR("linear", max_evals=2).fit(frame, -X[:, 0]), frame)
    np.testing.assert_array_equal(found.data, np.c_[X[:, 0], np.full(80, np.nan)])
    (dots,) = plot_explanation(found, ax=ax).collections
    falls, kind = dots.get_array().reshape(80, 2).T
    np.testing.assert_allclose(falls, X[:, 0].argsort().argsort() / 79)
    assert kind.mask.all()
