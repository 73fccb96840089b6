import numpy as np
import pytest
from sklearn import datasets

from svmtune import Parsimony, Psi, TunedSVC, TunedSVR
from svmtune.tuning.merit import choose, pareto_front, resolve_merit
from svmtune.tuning.trial import Score, Trial

CANCER = datasets.load_breast_cancer(return_X_y=True)


def trials(*points, error=0.01, unit=1.0):
    return [
        Trial(
            {},
            "solved",
            {"score": Score(unit * score, unit * error, None)},
            9,
            None,
            None,
            rate,
            0.1,
        )
        for score, rate in points
    ]


@pytest.mark.parametrize(
    ("number", "expected"),
    [
        (0, -90),
        (1, -90 + 2 * 19),
        (2, -90 + 2 * 19**2),
        (3, -90 - 2 / 40),
        (4, -90 + 2 * 19 + 3 * 9),
    ],
)
def test_the_psi_functions_are_the_papers(number, expected):
    assert Psi(number, theta1=2, omega1=20, theta2=3, omega2=30)(0.9, 0.39) == pytest.approx(
        expected
    )


def test_a_rate_under_omega_costs_nothing():
    assert Psi(4, omega1=20, omega2=30)(0.9, 0.1) == pytest.approx(-90)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Psi(5), "no psi5"),
        (lambda: Psi(1, theta1=-1), "theta1"),
        (lambda: Psi(1, omega1=101), "omega1"),
        (lambda: Psi(1)(3.5, 0.5), "between 0 and 1"),
        (
            lambda: TunedSVR(merit="psi1", scoring="neg_mean_squared_error").fit(*CANCER),
            "between 0 and 1",
        ),
        (lambda: Parsimony(float("nan")), "price"),
    ],
)
def test_senseless_merits_are_refused(make, message):
    with pytest.raises(ValueError, match=message):
        make()


@pytest.mark.parametrize("unit", [1e-6, 1.0, 1e6])
def test_parsimony_pays_its_price_in_standard_errors_for_each_halving_in_any_units(unit):
    cheap, dear = (trials((0.9, 0.4), (score, 0.2), unit=unit) for score in (0.8983, 0.8982))
    assert choose(Parsimony(), cheap) is cheap[1]
    assert choose(Parsimony(), dear) is dear[0]


def test_one_se_takes_the_smallest_model_near_the_best_score():
    points = trials((0.9, 0.4), (0.891, 0.39), (0.889, 0.01), (np.nan, 0.0))
    assert choose(resolve_merit("one-se"), points) is points[1]


def test_the_front_leaves_out_dominated_and_failed_points():
    points = trials((0.9, 0.4), (0.9, 0.5), (0.7, 0.1), (0.8, 0.1), (np.nan, np.nan), (0.75, 0.2))
    assert pareto_front(points) == [points[3], points[0]]


@pytest.mark.parametrize(
    "merit", [*(Psi(number, theta1=0.1) for number in range(5)), lambda score, rate: rate]
)
def test_the_tuner_returns_the_point_with_the_best_merit(merit):
    tuner = TunedSVC(merit=merit).fit(*CANCER)
    values = list(map(merit, tuner.cv_results_["mean_test_score"], tuner.cv_results_["sv_rate"]))
    assert values[tuner.best_index_] == pytest.approx(min(values))


def test_a_negative_r2_is_merely_poor_under_psi():
    X = np.random.default_rng(0).normal(size=(60, 2))
    space = {"C": [1e-4, 10], "gamma": 0.5, "epsilon": 0.1}
    tuner = TunedSVR(merit=Psi(1, theta1=0.1), method="grid", space=space).fit(X, X[:, 0])
    assert tuner.cv_results_["mean_test_score"].min() < 0
    assert "failed" not in tuner.cv_results_["status"]
    assert tuner.best_params_["C"] == 10


def test_choosing_again_needs_no_search():
    tuner = TunedSVC(merit="psi0").fit(*CANCER)
    front = tuner.pareto_front_
    assert front[-1]["score"] == tuner.best_score_
    assert tuner.best_params_["C"] == tuner.choose().C
    assert front[0]["params"]["C"] == tuner.choose(Psi(1, theta1=1e6)).C

    cap = int(np.ceil(front[0]["sv_rate"] * 569))
    small = tuner.choose(max_support_vectors=cap).fit(*CANCER)
    assert len(small.support_) < tuner.n_support_vectors_
    assert small.score(*CANCER) > 0.95
    with pytest.raises(ValueError, match=f"fewest is about {cap}"):
        tuner.choose(max_support_vectors=2)


def test_a_list_of_kernels_is_searched_each_with_its_own_parameters():
    X, y = datasets.make_circles(200, noise=0.1, factor=0.4, random_state=0)
    tuner = TunedSVC(["linear", "poly", "sigmoid", "rbf"]).fit(X, y)
    tried = {
        kernel: [p for p in tuner.cv_results_["params"] if p["kernel"] == kernel]
        for kernel in tuner.kernel
    }
    assert tuner.best_params_["kernel"] != "linear"
    assert tuner.best_score_ > 0.98
    assert all(params.keys() == {"kernel", "C"} for params in tried["linear"])
    assert {type(params["degree"]) for params in tried["poly"]} == {int}
    assert len({params["degree"] for params in tried["poly"]}) > 1
    assert len({params["coef0"] for params in tried["sigmoid"]}) > 1
