"""Tables as people keep them: with text, dates, codes and several rows for one subject."""

import json
import subprocess
import sys
import warnings

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from sklearn.metrics import r2_score
from sklearn.model_selection import KFold, TimeSeriesSplit

from svmtune import (
    SVC,
    SVR,
    SvmtuneWarning,
    TunedSVC,
    TunedSVR,
    compress,
    load,
    read_data,
    save,
    to_onnx,
    to_sklearn,
)

LANGUAGES = {
    "latin": (" ", "abcdefghiklmnoprstu", 5),
    "cyrillic": (
        " ",
        "\u0430\u0431\u0432\u0433\u0434\u0435\u0436\u0437\u0438\u043a\u043b\u043c",
        5,
    ),
    "chinese": ("", [chr(0x4E00 + k) for k in range(600)], 2),
}


def reviews(n_rows, language="latin"):
    """Four of a review's twelve words lean towards its label."""
    space, letters, length = LANGUAGES[language]
    rng = np.random.default_rng(0)
    words = np.array(["".join(rng.choice(list(letters), length)) for _ in range(500)])
    y, drawn = rng.integers(2, size=n_rows), rng.integers(500, size=(n_rows, 12))
    drawn[:, :4] = rng.integers(40, size=(n_rows, 4)) + 40 * y[:, None]
    return pd.DataFrame(
        {"review": list(map(space.join, words[drawn])), "age": rng.normal(size=n_rows)}
    ), y


def shops(n_rows):
    """Each of 150 shops has its own level."""
    rng = np.random.default_rng(1)
    shop, size = rng.integers(150, size=n_rows), rng.normal(size=n_rows)
    y = rng.normal(0, 2, 150)[shop] + np.abs(size) + rng.normal(0, 0.2, n_rows)
    return shop, size, y


@pytest.mark.parametrize("language", LANGUAGES)
def test_free_text_is_learned_in_any_script(language):
    frame, y = reviews(900, language)
    tuner = TunedSVC().fit(frame[:400], y[:400])
    assert tuner.score(frame[400:], y[400:]) > 0.9
    assert tuner.columns_["review"].startswith("text")
    assert tuner.feature_importances_[0] > 0.7


def test_tags_and_case_change_nothing_and_an_empty_cell_is_no_words():
    frame, y = reviews(200)
    model = SVC(scale="auto").fit(frame, y)
    dressed = frame.assign(
        review="<p>" + frame.review.str.upper().str.replace(" ", "<br/>") + "</p>"
    )
    np.testing.assert_allclose(model.decision_function(dressed), model.decision_function(frame))
    empty, unknown = (frame[:1].assign(review=text) for text in (None, "zzzz qqqq"))
    assert model.decision_function(empty) == pytest.approx(model.decision_function(unknown))


@pytest.mark.filterwarnings("ignore::svmtune.SvmtuneWarning")
@pytest.mark.parametrize("kernel", ["rbf", "learned"])
def test_scores_of_text_and_of_levels_leak_nothing_on_pure_noise(kernel):
    (frame, _), rng = reviews(400), np.random.default_rng(5)
    frame["shop"] = [f"shop {k:02}x" for k in rng.integers(90, size=400)]
    assert TunedSVC(kernel).fit(frame, rng.integers(2, size=400)).best_score_ < 0.6


def test_a_new_spelling_is_near_the_old_ones():
    rng = np.random.default_rng(2)
    jobs = np.array(["accountant", "firefighter", "librarian", "mechanic"])

    def misspelled(word):
        place = rng.integers(len(word))
        return word[:place] + rng.choice(list("abcdefghijklmnopqrstuvwxyz")) + word[place + 1 :]

    job = rng.integers(4, size=900)
    frame = pd.DataFrame(
        {"title": [misspelled(w) if k % 2 else w for k, w in enumerate(jobs[job])]}
    )
    tuner = TunedSVR().fit(frame[:500], job[:500] % 3 * 1.0)
    assert tuner.score(frame[501::2], job[501::2] % 3) > 0.85


@pytest.mark.parametrize("spelled", ["category", "zip_code"])
def test_many_levels_and_codes_are_scored_and_go_to_onnx(spelled):
    shop, size, y = shops(2200)
    codes = np.random.default_rng(0).choice(np.arange(10_000, 99_999), 150, replace=False)
    cells = codes[shop] if spelled == "zip_code" else np.char.add("S", shop.astype(str))
    frame = pd.DataFrame({spelled: cells, "size": size})
    model = SVR(C=30, kernel="learned", scale="auto").fit(frame[:1500], y[:1500])
    assert model.score(frame[1500:], y[1500:]) > 0.9
    feed = {
        name: frame[[name]].to_numpy(object if name == "category" else float)[1500:]
        for name in frame
    }
    (found,) = onnxruntime.InferenceSession(to_onnx(model).SerializeToString()).run(None, feed)
    np.testing.assert_allclose(found, model.predict(frame[1500:]), atol=1e-6)


@pytest.mark.parametrize("as_text", [False, True])
def test_the_hour_the_weekday_and_the_season_are_learned(as_text):
    rng = np.random.default_rng(3)
    when = pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(3 * 8760, size=1200), unit="h")
    y = np.asarray(
        2.0 * (when.hour > 16) + (when.day_of_week > 4) + np.cos(when.day_of_year / 58.1)
    )
    frame = pd.DataFrame({"when": when.astype(str) if as_text else when})
    tuner = TunedSVR().fit(frame[:700], y[:700])
    predicted = tuner.predict(frame[700:])
    assert r2_score(y[700:], predicted) > 0.9
    days = np.asarray((when[700:] - pd.Timestamp(0)) / pd.Timedelta(days=1))[:, None]
    session = onnxruntime.InferenceSession(to_onnx(tuner).SerializeToString())
    np.testing.assert_allclose(session.run(None, {"when": days})[0], predicted, atol=1e-3)


def test_dates_get_only_the_cycles_that_they_span():
    def cycles(**spacing):
        frame = pd.DataFrame({"on": pd.date_range("2020-01-01", periods=100, **spacing), "y": 1})
        return {name.split()[-1] for name in read_data(frame).feature_names[1:]}

    assert cycles(freq="h") == {"day"}
    assert cycles(freq="D") == {"week"}
    assert cycles(freq="MS") == {"year"}
    assert cycles(freq="YS") == set()


def noise_of_subjects(name, spelling="{}"):
    rng, who = np.random.default_rng(4), np.arange(120) % 40
    frame = pd.DataFrame(rng.normal(size=(40, 8))[who] + rng.normal(0, 0.05, (120, 8))).add_prefix(
        "x"
    )
    ids = who + 1 if spelling == "{}" else list(map(spelling.format, who))
    return frame.assign(**{name: ids}), who % 2


@pytest.mark.parametrize(("name", "spelling"), [("subject", "{}"), ("PatientID", "P{:03}")])
def test_a_subjects_rows_share_a_fold_and_its_name_is_no_feature(name, spelling):
    with warnings.catch_warnings(action="ignore", category=SvmtuneWarning):  # It is all noise.
        tuner = TunedSVC().fit(*noise_of_subjects(name, spelling))
    assert "share a label and a fold" in tuner.columns_[name]
    assert "repeated_subjects" not in [note.code for note in tuner.diagnostics_]
    assert tuner.best_score_ < 0.8
    assert tuner.columns_[name].startswith("left out")


def test_a_product_code_stays_a_feature_and_both_scores_are_told():
    frame, y = noise_of_subjects("product_code", "A{}")
    with pytest.warns(
        SvmtuneWarning, match=r"is (1|0\.9\d*) for values that .* seen and 0\.[2-7]\d* for new"
    ):
        tuner = TunedSVC().fit(frame, y)
    assert tuner.columns_["product_code"].startswith("categories")


def test_a_running_number_is_left_out_only_if_the_labels_are_sorted():
    frame = pd.DataFrame({"lab": 1001 + 2 * np.arange(80), "x": np.sin(np.arange(80))})
    assert read_data(frame.assign(y=np.arange(80) // 40)).feature_names == ("x",)
    with pytest.warns(SvmtuneWarning, match="running number"):
        assert read_data(frame.assign(y=np.arange(80) % 2)).feature_names == ("lab", "x")


def test_a_model_of_text_is_saved_served_and_compressed_but_not_exported(tmp_path):
    frame, y = reviews(400)
    weights = np.arange(400) % 4  # Rows of weight zero must not shift the others' words.
    tuner = TunedSVC(probability=True).fit(frame, y, weights)
    assert tuner.best_score_ > 0.85
    save(tuner, tmp_path / "model")
    expected = tuner.predict_proba(frame[:3])
    np.testing.assert_allclose(load(tmp_path / "model").predict_proba(frame[:3]), expected)
    program = (
        "import json, sys; sys.modules['scipy'] = None; from svmtune import serve;"
        "print(serve.load(sys.argv[1]).predict_proba(json.loads(sys.argv[2])).tolist())"
    )
    words = [sys.executable, "-c", program, tmp_path / "model", frame[:3].to_json(orient="records")]
    np.testing.assert_allclose(json.loads(subprocess.check_output(words)), expected, atol=1e-6)
    assert compress(tuner, frame, y, max_vectors=4).score(frame, y) > 0.9
    for export in to_onnx, to_sklearn:
        with pytest.raises(ValueError, match="text in 'review'"):
            export(tuner)


@pytest.mark.usefixtures("small_scale")
def test_rows_beyond_a_low_rank_fits_sample_get_their_scores():
    frame, y = reviews(3500)
    model = SVC(solver="low-rank", scale="auto").fit(frame[:3000], y[:3000])
    assert model.score(frame[3000:], y[3000:]) > 0.95


def test_a_dataset_brings_its_text_to_fit_and_to_predict():
    frame, y = reviews(500)
    train = read_data(frame[:400].assign(liked=y[:400]))
    new = read_data(frame[400:], like=train)
    expected = SVC(scale="auto").fit(frame[:400], y[:400]).decision_function(frame[400:])
    model = SVC(scale="auto").fit(train, train.y)
    assert model.decision_function(new) == pytest.approx(expected)
    assert model.decision_function(frame[400:]) == pytest.approx(expected)
    with pytest.raises(ValueError, match="Dataset"):
        model.predict(new.X)


def test_new_levels_of_a_long_list_draw_a_warning_only_if_most_rows_have_them():
    shop, size, y = shops(600)
    frame = pd.DataFrame({"shop": [f"S{k}" for k in shop], "size": size})
    model = SVR().fit(frame, y)
    frame.loc[:40, "shop"] = "T1"
    assert np.isfinite(model.predict(frame)).all()
    with pytest.warns(SvmtuneWarning, match="'T1' is not a category .* in 41 rows"):
        model.predict(frame[:60])


class Forward(TimeSeriesSplit):
    pass


@pytest.mark.parametrize("cv", [Forward(3), list(TimeSeriesSplit(3).split(range(400)))])
def test_any_splits_in_time_order_keep_subjects_and_groups_apart(cv):
    rng, patient = np.random.default_rng(0), np.arange(400) % 80
    frame = pd.DataFrame(rng.normal(size=(80, 6))[patient], columns=list("abcdef"))
    y = rng.integers(2, size=80)[patient]
    tuner = TunedSVC(cv=cv, effort="standard")
    with warnings.catch_warnings(action="ignore", category=SvmtuneWarning):
        assert tuner.fit(frame, y).best_score_ > 0.95
        assert tuner.fit(frame.assign(patient=patient), y).best_score_ < 0.75
        assert tuner.fit(frame, y, groups=patient).best_score_ < 0.75


def test_another_splitter_that_ignores_the_groups_still_says_so():
    X, y = np.arange(40.0)[:, None], np.arange(40) % 4
    with pytest.warns(UserWarning) as caught:  # noqa: PT030
        TunedSVR(cv=KFold(2), max_evals=1).fit(X, y, groups=y)
    assert "groups parameter is ignored" in str(caught[0].message)


def test_months_that_count_from_one_are_no_row_numbers():
    frame = pd.DataFrame({"month": np.arange(1, 41), "shop": ["a", "b"] * 20, "y": np.arange(40.0)})
    with pytest.warns(SvmtuneWarning, match="'month' looks like a running number"):
        assert read_data(frame).feature_names[0] == "month"


def test_one_longer_zip_code_is_no_error():
    codes = [f"0{2100 + row % 20}" for row in range(59)]
    data = read_data(pd.DataFrame({"zip": [*codes, "02134-1234"], "y": [0, 1] * 30}))
    assert data.X[:3, 0].tolist() == [2100, 2101, 2102]


def test_a_model_of_text_gives_no_answers_for_a_file_of_no_rows(tmp_path):
    save(SVC().fit(*reviews(100)), tmp_path / "model")
    (tmp_path / "new.csv").write_text("review,age\n")
    command = [sys.executable, "-m", "svmtune", "predict", tmp_path / "model", tmp_path / "new.csv"]
    done = subprocess.run([*command, "--json"], capture_output=True, text=True, check=True)
    assert json.loads(done.stdout)["predictions"] == []
