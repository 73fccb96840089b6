"""One problem of the experiment: the training and test rows that every method shares."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from svmtune.arrays import Features, Indices, Labels, Mask
from svmtune.diagnostics import warn
from svmtune.study.pairing import ProblemFiles
from svmtune.svm.classes import Classification

_TEST_SHARE = 0.2
_UNKNOWN_CLASS = -1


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
            _warn(f"{name}: the test file has one class only, so an 80/20 split is used instead.")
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
    strangers = np.count_nonzero(codes == _UNKNOWN_CLASS)
    if strangers == len(codes):
        raise ValueError(f"{name}: the test file has none of the training file's labels.")
    if strangers:
        _warn(
            f"{name}: {strangers:,} of the test rows have a label that no training row has, "
            "and count as errors."
        )
    return codes


def _held_out(codes: Indices, seed: int) -> Mask:
    shuffled = np.random.default_rng(seed).permutation(len(codes))
    held = np.zeros(len(codes), dtype=bool)
    for code, count in enumerate(np.bincount(codes)):
        held[shuffled[codes[shuffled] == code][: round(_TEST_SHARE * count)]] = True
    return held


def _warn(message: str) -> None:
    warn(message)
