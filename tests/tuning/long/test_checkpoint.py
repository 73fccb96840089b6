import ast
import errno
import itertools
import json
import os
import shutil
from pathlib import Path

import pytest
from sklearn.base import clone

from svmtune import SvmtuneWarning, TunedSVC
from svmtune.tuning.checkpoint import open_checkpoint
from tests.tuning.long import troubled
from tests.tuning.long.released import SEARCHES
from tests.tuning.long.rows import rings

X, Y = rings(120)


@pytest.fixture
def tuner(tmp_path):
    return TunedSVC(checkpoint=tmp_path / "search", max_evals=4)


def fill_the_disk(monkeypatch, after):
    writes = itertools.count()

    def fsync(descriptor):
        if next(writes) >= after:
            os.ftruncate(descriptor, os.fstat(descriptor).st_size - 20)
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)


def test_a_file_cut_at_any_byte_keeps_its_whole_entries_and_takes_more(tmp_path):
    path, results = tmp_path / "search", {"a": [0.125], "b": {"c": 25}}
    with open_checkpoint(path, {"seed": 1}) as checkpoint:
        checkpoint.add(results)
    whole = path.read_bytes()
    _, end_of_a, end_of_b = (at for at, byte in enumerate(whole) if byte == ord("\n"))
    for length in range(len(whole)):
        path.write_bytes(whole[:length])
        with open_checkpoint(path, {"seed": 1}) as checkpoint:
            assert len(checkpoint.results) == (length >= end_of_a) + (length >= end_of_b)
            checkpoint.add(results)
        with open_checkpoint(path, {"seed": 1}) as checkpoint:
            assert checkpoint.results == results


def test_a_search_cut_off_in_mid_write_repeats_only_that_point(tuner, evaluated):
    tuner.fit(X, Y)
    tuner.checkpoint.write_bytes(tuner.checkpoint.read_bytes()[:-50])
    tuner.fit(X, Y).fit(X, Y)
    assert evaluated[4:] == [evaluated[3]]


def test_a_resumed_search_may_have_another_budget_and_other_threads(tuner, evaluated):
    tuner.fit(X, Y).set_params(max_evals=6, time_budget=1e6, n_jobs=3).fit(X, Y)
    assert tuner.n_evals_ == len(evaluated) == 6


@pytest.mark.parametrize(
    ("changes", "arguments", "named"),
    [
        ({}, {"X": X + 1e-9}, "the data"),
        ({}, {"y": 1 - Y}, "the data"),
        ({}, {"sample_weight": 1 + Y}, "the data"),
        ({"cv": 4}, {}, "the folds"),
        ({"random_state": 1}, {}, "random_state was 0 and is now 1"),
        ({"tol": 0.01}, {}, "tol was 0.001 and is now 0.01"),
        ({"scoring": "f1"}, {}, "scoring was None and is now 'f1'"),
        ({"scale": None}, {}, "scale was 'auto' and is now None"),
    ],
)
def test_another_search_is_refused_with_what_differs(tuner, changes, arguments, named):
    before = tuner.fit(X, Y).checkpoint.read_bytes()
    with pytest.raises(ValueError, match=f"another search: .*{named}"):
        tuner.set_params(**changes).fit(**{"X": X, "y": Y} | arguments)
    assert tuner.checkpoint.read_bytes() == before


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"1 1:0.5\n-1 1:2\n", "not a checkpoint"),
        (b"\xff no newline", "not a checkpoint"),
        (b'{"format": "svmtune checkpoint", "version": 2, "identity": {}}\n', "newer svmtune"),
    ],
)
def test_a_file_that_it_cannot_read_is_left_as_it_is(tuner, content, message):
    tuner.checkpoint.write_bytes(content)
    with pytest.raises(ValueError, match=message):
        tuner.fit(X, Y)
    assert tuner.checkpoint.read_bytes() == content


def test_a_missing_folder_or_a_full_disk_is_found_before_the_search(tuner, evaluated, monkeypatch):
    with pytest.raises(FileNotFoundError, match="cannot write the checkpoint"):
        TunedSVC(checkpoint=tuner.checkpoint / "missing").fit(X, Y)
    fill_the_disk(monkeypatch, after=0)
    with pytest.raises(OSError, match=r"cannot write the checkpoint .* No space left"):
        tuner.fit(X, Y)
    assert not evaluated


def test_a_disk_that_fills_up_costs_neither_the_result_nor_earlier_entries(
    tuner, evaluated, monkeypatch
):
    with monkeypatch.context() as patch:
        fill_the_disk(patch, after=3)  # The header and two points fit.
        with pytest.warns(SvmtuneWarning, match="No space left") as warnings:
            tuner.fit(X, Y)
    assert (len(warnings), tuner.n_evals_) == (1, 4)
    tuner.fit(X, Y)
    assert evaluated[4:] == evaluated[2:4]


def copy_of(name, folder):
    """The path of a released checkpoint's copy, its content, and its entries."""
    sample = Path(__file__).with_name("formats") / f"{name}.checkpoint"
    _, *entries = map(json.loads, sample.read_text().splitlines())
    return Path(shutil.copy(sample, folder)), sample.read_bytes(), entries


@pytest.mark.filterwarnings("ignore::svmtune.SvmtuneWarning")
@pytest.mark.parametrize("name", SEARCHES)
def test_a_released_checkpoint_keeps_its_lines_and_resumes(tmp_path, name):
    path, content, entries = copy_of(name, tmp_path)
    search = clone(SEARCHES[name]).set_params(checkpoint=path).fit(X.tolist(), Y.tolist())
    resumed = path.read_bytes()
    assert resumed.startswith(content)
    best = max(entry["result"]["scores"][0]["mean"] for entry in entries)
    assert search.cv_results_["mean_test_score"].max() == pytest.approx(best, abs=0.03)
    search.fit(X.tolist(), Y.tolist())
    assert path.read_bytes() == resumed  # A point that was evaluated again would be added.


def test_a_released_default_search_answers_the_points_that_today_shares_with_it(
    tmp_path, evaluated
):
    path, content, _ = copy_of("v1-default", tmp_path)
    for effort in "standard", "auto":
        evaluated.clear()
        tuner = TunedSVC(effort=effort, checkpoint=path).fit(X, Y)
        assert len(evaluated) <= tuner.n_evals_ - 7
        assert path.read_bytes().startswith(content)


@pytest.mark.filterwarnings("ignore::svmtune.SvmtuneWarning")
def test_effort_merit_and_method_may_change_on_resuming(tuner, evaluated):
    tuner.fit(X, Y)
    for change in {"effort": "thorough"}, {"merit": "psi0"}, {"method": "gps"}, {"kernel": "rbf"}:
        tuner.set_params(**change).fit(X, Y)
    assert len(evaluated) == 4


def test_a_line_in_which_a_digit_has_changed_is_evaluated_again(tuner, evaluated):
    score = tuner.fit(X, Y).best_score_
    tuner.checkpoint.write_text(tuner.checkpoint.read_text().replace('"mean": 0.', '"mean": 1.', 1))
    assert tuner.fit(X, Y).fit(X, Y).best_score_ == score
    assert evaluated[4:] == [evaluated[0]]


DAMAGED_RESULTS = {
    "no scores": lambda result: {name: result[name] for name in result if name != "scores"},
    "no status": lambda result: {name: result[name] for name in result if name != "status"},
    "a number": lambda result: 7,
    "empty": lambda result: {},
    "text for a number": lambda result: result | {"sv_rate": "many"},
    "one score of two": lambda result: result | {"scores": result["scores"][1:]},
    "a split short": lambda result: result | {"fit_seconds": result["fit_seconds"][1:]},
    "other rows": lambda result: result | {"n_rows": 5},
}


@pytest.mark.parametrize("damage", DAMAGED_RESULTS)
def test_a_result_of_the_wrong_shape_is_evaluated_again_once(tuner, evaluated, damage):
    tuner.set_params(scoring=["accuracy", "roc_auc"]).fit(X, Y)
    entries = list(map(json.loads, tuner.checkpoint.read_text().splitlines()))
    entries[2] = {"key": entries[2]["key"], "result": DAMAGED_RESULTS[damage](entries[2]["result"])}
    tuner.checkpoint.write_text("".join(json.dumps(entry) + "\n" for entry in entries))
    tuner.fit(X, Y).fit(X, Y)
    assert evaluated[4:] == [evaluated[1]]


@pytest.mark.filterwarnings("ignore::svmtune.SvmtuneWarning")
def test_scores_made_under_other_rules_only_give_the_start(tmp_path):
    path, content, entries = copy_of("v1-troubled", tmp_path)
    resumed = troubled.search(path)
    best = max(entries, key=lambda entry: entry["result"]["scores"][0]["mean"])
    assert resumed.cv_results_["params"][0] == pytest.approx(ast.literal_eval(best["key"])[1])
    assert path.read_bytes().startswith(content)
    assert resumed.predict([[1, 2, 1]]) == pytest.approx(-1, abs=0.5)  # The release gave -258.


def test_a_header_that_nests_without_end_is_no_checkpoint(tuner):
    tuner.checkpoint.write_bytes(b"[" * 100_000 + b"\n")
    with pytest.raises(ValueError, match="is not a checkpoint"):
        tuner.fit(X, Y)


def test_an_old_line_with_an_impossible_loss_does_not_end_the_search(tuner):
    tuner.fit(X, Y)
    entries = list(map(json.loads, tuner.checkpoint.read_text().splitlines()))
    entries[2] = {"key": entries[2]["key"], "result": entries[2]["result"] | {"loss": -1}}
    tuner.checkpoint.write_text("".join(json.dumps(entry) + "\n" for entry in entries))
    assert tuner.best_score_ == tuner.fit(X, Y).best_score_
