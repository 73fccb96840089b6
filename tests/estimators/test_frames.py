import lzma
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.model_selection import cross_val_score

from svmtune import (
    SVC,
    SVR,
    GridSearchCV,
    SvmtuneWarning,
    TunedSVC,
    TunedSVR,
    load,
    read_data,
    save,
    serve,
)

rng, N = np.random.default_rng(0), 150
FRAME = pd.DataFrame(
    {
        "mass": np.where(rng.random(N) < 0.1, np.nan, rng.normal(size=N)),
        "town": rng.choice(np.array(["Oslo", "Rome", None]), N),
        "size": pd.Categorical(rng.choice(["s", "m", "l"], N)),
        "smokes": rng.random(N) < 0.5,
        "on": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, N), "D"),
        "took": pd.to_timedelta(rng.integers(0, 900, N), "s"),
    }
)
Y = ((FRAME.town == "Oslo") ^ FRAME.smokes).to_numpy().astype(int)
DAYS = (FRAME.on - pd.Timestamp(0)).dt.days
BY_HAND = np.column_stack(
    [
        FRAME.mass.fillna(FRAME.mass.median()),
        FRAME.mass.isna(),
        *(FRAME.town == town for town in ("Oslo", "Rome")),
        FRAME.town.isna(),
        *(FRAME["size"] == size for size in "lms"),
        FRAME.smokes,
        DAYS,
        *(
            wave(2 * np.pi * (DAYS / length % 1)).round(9)
            for length in (7, 365.2425)
            for wave in (np.sin, np.cos)
        ),
        FRAME.took.dt.total_seconds(),
    ]
).astype(float)
LIBRARIES = [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas]


@pytest.mark.parametrize("convert", LIBRARIES)
@pytest.mark.parametrize("kind", [SVC, SVR, TunedSVC, TunedSVR])
def test_a_frame_gives_the_model_of_its_encoding_and_keeps_it(tmp_path, kind, convert):
    model = kind(scale="auto").fit(convert(FRAME), Y)
    expected = kind(scale="auto").fit(BY_HAND, Y).predict(BY_HAND)
    save(model, tmp_path / "model")
    shuffled = convert(FRAME.iloc[:, ::-1].assign(extra="x"))
    for each in model, load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        np.testing.assert_array_equal(each.predict(shuffled), expected)
        assert (each.n_features_in_, list(each.feature_names_in_)) == (6, list(FRAME))
        assert each.columns_["took"] == "numbers in seconds"


def test_a_model_of_a_file_takes_a_frame_by_name_and_its_own_features_as_they_are(tmp_path):
    data = read_data(FRAME.assign(y=Y))
    save(SVC(scale="auto").fit(*data), tmp_path / "model", layout=data.layout)
    model = load(tmp_path / "model")
    expected = model.decision_function(data.X)
    features = pd.DataFrame(data.X, columns=data.feature_names)
    for rows in FRAME.iloc[:, ::-1], features, FRAME.to_numpy():
        np.testing.assert_array_equal(model.decision_function(rows), expected)
    with pytest.raises(ValueError, match="lacks the column 'town'"):
        model.predict(FRAME.drop(columns="town"))


def test_a_model_of_a_frame_reads_a_file(tmp_path):
    model = TunedSVC().fit(FRAME, np.array(["no", "yes"])[Y])
    FRAME.assign(y=model.predict(FRAME)).to_csv(tmp_path / "new.csv")
    rows = read_data(tmp_path / "new.csv", "y", like=model)
    assert model.score(*rows) == 1


def test_codes_that_never_recur_are_left_out():
    model = SVC().fit(FRAME.assign(slip=[f"K-{n}x" for n in range(N)]), Y)
    assert model.columns_["slip"].startswith("left out")


def test_a_frame_of_numbers_keeps_every_column():
    numbers = pd.DataFrame({"id": np.arange(N), "x": BY_HAND[:, 0], "z": (Y * 5).astype(str)})
    expected = SVC().fit(numbers.to_numpy(float), Y).decision_function(numbers.to_numpy(float))
    np.testing.assert_array_equal(SVC().fit(numbers, Y).decision_function(numbers), expected)


def test_a_row_of_weight_zero_teaches_the_encoding_nothing():
    model = SVC().fit(FRAME, Y, sample_weight=(FRAME["size"] != "s").to_numpy())
    assert model.columns_["size"] == "categories 'l', 'm'"


def test_an_array_with_gaps_is_filled():
    X = np.column_stack([FRAME.mass, BY_HAND[:, 2]])
    model = SVC().fit(X, Y)
    expected = SVC().fit(BY_HAND[:, :3], Y).decision_function(BY_HAND[:, :3])
    np.testing.assert_array_equal(model.decision_function(X), expected)


def test_a_gap_that_training_never_saw_is_filled_with_a_warning():
    model = SVC().fit(BY_HAND[:, :3], Y)
    with pytest.warns(SvmtuneWarning, match="1 NaN"):
        found = model.decision_function([[np.nan, 0, 1]])
    assert found == model.decision_function([[np.median(model.support_vectors_[:, 0]), 0, 1]])


def test_thousands_of_categories_stay_sparse():
    shops = np.arange(6000) % 2000
    wide = pd.DataFrame(rng.normal(size=(6000, 250)), columns=[f"x{k}" for k in range(250)])
    model = SVC(max_iter=10**6).fit(wide.assign(shop=[f"s{k}" for k in shops]), wide.x0 > 0)
    assert sparse.issparse(model.support_vectors_)


@pytest.mark.parametrize("convert", LIBRARIES[:2])
def test_scikit_learn_can_split_the_frame(convert):
    tuner = TunedSVC(scoring=lambda model, X, y: model.score(X, y), max_evals=3)
    assert cross_val_score(tuner, convert(FRAME), Y, cv=2).mean() > 0.8


@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "linear"])
@pytest.mark.parametrize("scale", [None, "standard"])
def test_unused_sparse_columns_change_neither_the_answers_nor_the_files_size(
    tmp_path, kernel, scale
):
    def wide(X):
        X = sparse.coo_array(X)
        return sparse.csr_array((X.data, (X.row, X.col * 10**6)), (X.shape[0], 10**7))

    new = rng.normal(size=(N, 5))
    X, model = new * [1, 1, 0, 1, 0], SVC(kernel=kernel, gamma=0.3, scale=scale, tol=1e-8)
    expected = model.fit(X, Y).decision_function(new)
    save(model.fit(wide(X), Y), tmp_path / "model")
    assert load(tmp_path / "model").decision_function(wide(new)) == pytest.approx(
        expected, abs=1e-5
    )
    assert (tmp_path / "model").stat().st_size < 50_000


@pytest.mark.filterwarnings("ignore::svmtune.SvmtuneWarning")
@pytest.mark.parametrize(
    "read", [pd.read_csv, lambda file: pl.read_csv(file, infer_schema_length=None)]
)
def test_every_public_table_goes_straight_in(data_folder, tmp_path, read):
    paths = sorted((data_folder / "tabular").glob("*.csv.xz"))
    assert paths
    for path in paths:
        with lzma.open(path) as file:
            frame = read(file)[::7][:500]
        X, y = frame[list(frame.columns[:-1])], frame["target"]
        model = (SVR if isinstance(y[0], float) or len(set(y)) > 40 else SVC)(scale="auto").fit(
            X[::2], y[::2]
        )
        save(model, tmp_path / "model")
        np.testing.assert_array_equal(load(tmp_path / "model").predict(X), model.predict(X))


GRADES = np.arange(N) % 3
BASE = FRAME[["town"]]


def features_of(column, library=pd.DataFrame):
    model = SVC().fit(library({"town": ["Oslo", "Rome"] * (N // 2), "c": column}), Y)
    return model.layout_.feature_names[1:]


def test_a_categorical_type_is_taken_at_its_word():
    genes = pd.Categorical.from_codes(np.arange(N) % 4, ["AA", "Aa", "NA", "aa"])
    assert features_of(genes) == ("c=AA", "c=Aa", "c=NA", "c=aa")
    frame = pd.DataFrame({"c": pd.Categorical(GRADES * 5), "y": genes})
    data = read_data(frame)
    assert (data.feature_names, data.y.tolist()) == (("c=0", "c=10", "c=5"), list(genes))


def test_intervals_are_named_as_pandas_writes_them():
    assert features_of(pd.cut(GRADES, [-1, 0, 1, 2])) == ("c=(-1, 0]", "c=(0, 1]", "c=(1, 2]")


def test_polars_types_that_arrow_lacks_give_their_values():
    objects = pl.Series([["a", "b", "c"][grade] for grade in GRADES], dtype=pl.Object)
    assert features_of(objects, pl.DataFrame) == ("c=a", "c=b", "c=c")
    assert features_of(pl.Series(GRADES, dtype=pl.Int128), pl.DataFrame) == ("c",)


def test_a_lazy_frame_is_told_to_collect():
    with pytest.raises(TypeError, match=r"X\.collect\(\)"):
        SVC().fit(pl.from_pandas(FRAME).lazy(), Y)


@pytest.mark.parametrize("unit", [5, 86400])
def test_durations_are_read_back_as_pandas_saves_them(tmp_path, unit):
    seconds = (GRADES - 1) * unit
    frame = BASE.assign(took=pd.to_timedelta(seconds, "s"))
    frame.to_csv(tmp_path / "new.csv")
    rows = read_data(tmp_path / "new.csv", like=SVC().fit(frame, Y))
    assert rows.X[:, -1].tolist() == seconds.tolist()


@pytest.mark.parametrize("names", [["Unnamed: 0", "b"], ["", "b"], ["b ", "b"]])
def test_a_model_of_numbers_finds_its_oddly_named_columns(tmp_path, names):
    frame = pd.DataFrame(BY_HAND[:, [0, 2]], columns=names)
    model = SVC().fit(frame, Y)
    expected = model.decision_function(frame)
    np.testing.assert_array_equal(model.decision_function(frame.iloc[:, ::-1]), expected)
    frame.to_csv(tmp_path / "new.csv", index=False)
    np.testing.assert_array_equal(read_data(tmp_path / "new.csv", like=model).X, frame)


def test_columns_that_are_named_by_numbers_do_not_slip_into_other_places():
    frame = FRAME.iloc[:, :3].set_axis([10, 20, 30], axis=1)
    with pytest.raises(ValueError, match="lacks the column '10'"):
        SVC().fit(frame, Y).predict(frame.set_axis([30, 20, 40], axis=1))


def test_a_running_number_draws_a_warning_unless_the_frame_is_all_numbers():
    numbers = pd.DataFrame({"specimen": 5001 + np.arange(N), "x": BY_HAND[:, 0]})
    assert SVC().fit(numbers, Y).support_vectors_.shape[1] == 2
    with pytest.warns(SvmtuneWarning, match="'specimen' looks like a running number"):
        SVC().fit(numbers.join(BASE), Y)


@pytest.mark.parametrize("convert", [pd.DataFrame, pa.Table.from_pandas])
def test_declared_categories_need_no_text_beside_them(convert):
    model = SVC().fit(convert(pd.DataFrame({"x": BY_HAND[:, 0], "c": pd.Categorical(GRADES)})), Y)
    assert model.layout_.feature_names == ("x", "c=0", "c=1", "c=2")


@pytest.mark.parametrize("last", [BY_HAND[:, 2], FRAME.town], ids=["numbers", "text"])
@pytest.mark.parametrize("model", [SVC(), TunedSVC(effort="standard", max_evals=3)])
def test_columns_of_one_name_are_told_apart_by_their_order(tmp_path, model, last):
    distinct = pd.DataFrame({"a": BY_HAND[:, 0], "b": BY_HAND[:, 8], "c": last})
    expected = model.fit(distinct, Y).decision_function(distinct)
    frame = distinct.set_axis(["level", "level", "c"], axis=1)
    save(model.fit(frame, Y), tmp_path / "model")
    for each in model, serve.load(tmp_path / "model"):
        assert each.decision_function(frame) == pytest.approx(expected)


@pytest.mark.parametrize("convert", [np.asarray, np.ndarray.tolist])
@pytest.mark.parametrize("model", [SVC(scale="auto"), TunedSVC(effort="standard", max_evals=3)])
def test_an_array_with_text_is_read_as_its_frame_is(tmp_path, model, convert):
    expected = model.fit(FRAME, Y).decision_function(FRAME)
    rows = convert(FRAME.convert_dtypes().to_numpy())
    save(model.fit(rows, Y), tmp_path / "model")
    for each in model, serve.load(tmp_path / "model"):
        assert each.decision_function(rows) == pytest.approx(expected)


@pytest.mark.parametrize("convert", LIBRARIES)
@pytest.mark.parametrize("zones", [("America/Denver", None), (None, "America/Denver")])
def test_a_time_zone_may_not_come_or_go(tmp_path, convert, zones):
    clock = FRAME.on + pd.Timedelta(hours=9)
    trained, later = (convert(clock.dt.tz_localize(zone).to_frame()) for zone in zones)
    save(model := SVC().fit(trained, Y), tmp_path / "model")
    for each in load(tmp_path / "model"), serve.load(tmp_path / "model"):
        np.testing.assert_array_equal(each.predict(trained), model.predict(trained))
        with pytest.raises(ValueError, match=r"time zone.*America/Denver"):
            each.predict(later)


def test_codes_in_a_frame_of_numbers_give_the_model_of_its_gaps():
    gaps = FRAME[["mass"]].assign(id=np.arange(N))
    coded = gaps.fillna(-999)
    model = SVC().fit(coded, Y)
    assert "-999 means missing" in model.columns_["mass"]
    expected = SVC().fit(gaps, Y).decision_function(gaps)
    np.testing.assert_array_equal(model.decision_function(coded), expected)
    assert SVC().fit(coded.to_numpy(), Y).support_vectors_.min() == -999


@pytest.mark.parametrize("X", [FRAME, BY_HAND], ids=["frame", "array"])
def test_labels_that_differ_only_in_spelling_draw_a_warning(X):
    with pytest.warns(SvmtuneWarning, match="'Yes', 'Yes ', 'yes'"):
        assert len(SVC().fit(X, np.resize(["Yes", "yes", "Yes ", "No"], N)).classes_) == 4
    assert len(SVC().fit(X, np.resize(["AA", "Aa", "aa"], N)).classes_) == 3


@pytest.mark.parametrize("kind", [SVC, SVR])
def test_a_shuffled_index_is_paired_by_position_with_a_warning(kind):
    expected = kind().fit(FRAME, pd.Series(Y, index=FRAME.index + 1)).predict(FRAME)
    with pytest.warns(SvmtuneWarning, match="index of X in another order"):
        model = kind().fit(FRAME, pd.Series(Y, index=FRAME.index[::-1]))
    np.testing.assert_array_equal(model.predict(FRAME), expected)


def test_a_grid_search_reads_codes_as_each_fit_would():
    coded = FRAME[["mass"]].fillna(-999).assign(x=BY_HAND[:, 2])
    y = (BY_HAND[:, 0] > 0).astype(int)
    search = GridSearchCV(SVC(), {"C": [1]}, cv=3).fit(coded, y)
    assert search.best_score_ == pytest.approx(cross_val_score(SVC(), coded, y, cv=3).mean())
    assert search.best_score_ > 0.9
