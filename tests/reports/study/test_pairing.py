from pathlib import Path

import pytest

from svmtune import SvmtuneWarning
from svmtune.reports.study.problem import pair_files


@pytest.fixture
def pairs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def pair(given, beside=""):
        for name in f"{given} {beside}".split():
            Path(name).parent.mkdir(exist_ok=True)
            Path(name).touch()
        found = pair_files([Path(name) for name in given.split()])
        return [(files.name, files.test and files.test.name) for files in found]

    return pair


@pytest.mark.parametrize(
    ("training", "test"), [("a", "a.t"), ("a.xz", "a.t.xz"), ("a", "a.t.gz"), ("a.bz2", "a.t")]
)
def test_a_file_finds_its_test_file_under_any_compression(pairs, training, test):
    assert pairs(training, beside=test) == [("a", test)]


def test_the_test_file_that_is_compressed_alike_comes_first(pairs):
    assert pairs("a.xz", beside="a.t a.t.xz") == [("a", "a.t.xz")]


def test_a_test_file_from_a_glob_is_no_problem_of_its_own(pairs):
    assert pairs("a.t.xz a.xz b.tr.xz c.txt") == [("a", "a.t.xz"), ("b.tr", None), ("c.txt", None)]


def test_a_test_file_without_its_training_file_is_named_in_a_warning(pairs):
    with pytest.warns(SvmtuneWarning, match="b.t is left out"):
        assert pairs("a b.t") == [("a", None)]


def test_test_files_alone_are_refused(pairs):
    with pytest.raises(ValueError, match="Give its training file"):
        pairs("a.t", beside="a")


def test_a_repeated_file_counts_once_and_namesakes_are_told_apart(pairs):
    names = [name for name, _ in pairs("x/a y/a x/../x/b x/b")]
    assert names == [str(Path("x/a")), str(Path("y/a")), "b"]
