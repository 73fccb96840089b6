import pytest

from svmtune import Psi, TunedSVC
from svmtune.reports.study import protocol
from svmtune.reports.study.problem import HeldOutProblem
from svmtune.tuning.checkpoint import open_shared
from tests.tuning.long.rows import rings


def test_a_file_cut_at_any_byte_keeps_its_whole_lines_and_takes_more(tmp_path):
    path, entries = tmp_path / "store", {"a": {"x": 0.1}, "b": [1, 25]}
    open_shared(path).add(entries)
    whole = path.read_bytes()
    for length in range(len(whole)):
        path.write_bytes(whole[:length])
        store = open_shared(path)
        assert ("a" in store.results, "b" in store.results) == (
            length >= whole.index(b"\n"),
            length >= len(whole) - 1,
        )
        store.add(entries)
        assert {key: open_shared(path).get(key) for key in entries} == entries


def test_a_key_keeps_its_first_value(tmp_path):
    first, second = open_shared(tmp_path / "store"), open_shared(tmp_path / "store")
    first.add({"a": 1})
    first.add({"a": 2})
    second.add({"a": 3, "b": 4})
    reopened = open_shared(tmp_path / "store")
    assert (first.get("a"), reopened.get("a"), reopened.get("b")) == (1, 1, 4)


def test_damaged_lines_are_passed_over(tmp_path):
    (tmp_path / "store").write_bytes(b'\x00\x00\xff\n7\n[[], 1]\n["a", 1]\n')
    assert open_shared(tmp_path / "store").get("a") == 1


def test_damaged_results_of_every_method_are_found_again_once(tmp_path, monkeypatch):
    monkeypatch.setattr(protocol, "GRID_AXIS", (0.0, 1.0))
    study = protocol.Study(tmp_path, Psi(1, theta1=0.1), ("grid", "coordinate", "default"))
    problem = HeldOutProblem.of("rings", *rings(40), None, 0)
    answers = protocol.run_problem(problem, study)
    (path,) = tmp_path.iterdir()
    path.write_text(path.read_text().replace('"sv_rate"', '"other"'))
    assert protocol.run_problem(problem, study) == answers
    monkeypatch.setattr(protocol.Paths, "predict", pytest.fail)
    monkeypatch.setattr(TunedSVC, "fit", pytest.fail)
    assert protocol.run_problem(problem, study) == answers
