"""One problem of the experiment: the training and test rows that every method shares."""

import hashlib
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from svmtune.runtime.arrays import Features, Indices, Labels, Mask
from svmtune.runtime.messages import warn
from svmtune.training.classes import Classification

_COMPRESSIONS = (".gz", ".bz2", ".xz")
_TEST = ".t"

_TEST_SHARE = 0.2
_UNKNOWN_CLASS = -1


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
            warn(f"{path} is left out: it is a test file, and its training file was not given.")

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


@dataclass(frozen=True, eq=False)
class HeldOutProblem:
    """Labels are positions among the training classes, and -1 for a class that training lacks."""

    name: str
    X: Features
    y: Indices
    X_test: Features
    y_test: Indices

    @classmethod
    def read(cls, files: ProblemFiles, reader: Callable[..., Any], seed: int) -> "HeldOutProblem":
        """`reader(path, like=None)` gives a data set that unpacks as `X, y`."""
        training = reader(files.training)
        X, y = training
        test = None if files.test is None else tuple(reader(files.test, like=training))
        return cls.of(files.name, X, y, test, seed)

    @classmethod
    def of(
        cls, name: str, X: Features, y: Labels, test: tuple[Features, Labels] | None, seed: int
    ) -> "HeldOutProblem":
        """Without test rows of two classes, a seeded fifth of each class is held out."""
        classes, codes = _classes(name, y)
        X = sparse.csr_array(X, dtype=np.float64)
        if test is not None:
            X_test, y_test = test
            if len(np.unique(y_test)) > 1:
                X_test = sparse.csr_array(X_test, dtype=np.float64)
                return cls(name, X, codes, X_test, _test_codes(name, y_test, classes))
            warn(f"{name}: the test file has one class only, so an 80/20 split is used instead.")
        held = _held_out(codes, seed)
        if not held.any():
            raise ValueError(f"{name} has too few rows in each class to hold a fifth of them out.")
        return cls(name, X[~held], codes[~held], X[held], codes[held])

    @property
    def task(self) -> Classification:
        return Classification(self.y, np.ones(len(self.y)), np.unique(self.y))

    def fingerprint(self) -> str:
        """Changes with any value, label or row's side of the split, and not with the name."""
        digest = hashlib.sha256()
        for X, y in ((self.X, self.y), (self.X_test, self.y_test)):
            for integers in (X.shape, X.indptr, X.indices, y):
                digest.update(np.asarray(integers, "<i8").tobytes())
            digest.update(np.asarray(X.data, "<f8").tobytes())
        return digest.hexdigest()[:32]


def _classes(name: str, y: Labels) -> tuple[Labels, Indices]:
    classes, codes = np.unique(y, return_inverse=True)
    if len(classes) < 2:
        raise ValueError(f"{name} has one class only, and a classifier needs two.")
    if classes.dtype.kind == "f" and (classes % 1).any():
        raise ValueError(f"{name} has labels with fractions, and the experiment needs classes.")
    return classes, codes


def _test_codes(name: str, labels: Labels, classes: Labels) -> Indices:
    position = {label: code for code, label in enumerate(classes.tolist())}
    codes = np.array([position.get(label, _UNKNOWN_CLASS) for label in labels.tolist()])
    n_unknown = np.count_nonzero(codes == _UNKNOWN_CLASS)
    if n_unknown == len(codes):
        raise ValueError(f"{name}: the test file has none of the training file's labels.")
    if n_unknown:
        warn(
            f"{name}: {n_unknown:,} of the test rows have a label that no training row has, "
            "and count as errors."
        )
    return codes


def _held_out(codes: Indices, seed: int) -> Mask:
    shuffled = np.random.default_rng(seed).permutation(len(codes))
    held = np.zeros(len(codes), dtype=bool)
    for code, count in enumerate(np.bincount(codes)):
        held[shuffled[codes[shuffled] == code][: round(_TEST_SHARE * count)]] = True
    return held
