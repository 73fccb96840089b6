"""Which of the given files are problems, and which test file belongs to each."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from svmtune.diagnostics import warn

_COMPRESSIONS = (".gz", ".bz2", ".xz")
_TEST = ".t"


@dataclass(frozen=True)
class ProblemFiles:
    name: str
    training: Path
    test: Path | None


def pair_files(paths: Sequence[Path]) -> list[ProblemFiles]:
    """Each training file once, with the NAME.t beside it, whether or not that was given."""
    given = list({path.resolve(): path for path in paths}.values())
    tests = [path for path in given if _plain_name(path).endswith(_TEST)]
    pairs = [
        ProblemFiles(_plain_name(path), path, _test_file(path))
        for path in given
        if path not in tests
    ]
    if not pairs:
        raise ValueError("NAME.t is a test file. Give its training file, NAME, which finds it.")

    expected = {pair.training.parent.resolve() / (pair.name + _TEST) for pair in pairs}
    for path in tests:
        if path.parent.resolve() / _plain_name(path) not in expected:
            message = f"{path} is left out: it is a test file, and its training file was not given."
            warn(message)

    uses = Counter(pair.name for pair in pairs)
    return [
        pair if uses[pair.name] == 1 else replace(pair, name=str(pair.training)) for pair in pairs
    ]


def _plain_name(path: Path) -> str:
    return path.stem if path.suffix in _COMPRESSIONS else path.name


def _test_file(training: Path) -> Path | None:
    """Of several, the one that is compressed as the training file is."""
    name = _plain_name(training)
    endings = (training.name.removeprefix(name), "", *_COMPRESSIONS)
    candidates = (training.parent / (name + _TEST + ending) for ending in endings)
    return next((path for path in candidates if path.is_file()), None)
