"""A column as a sparse matrix of terms: a text's words and letter groups, or a category's levels.

Text becomes tf-idf rows. Its words and pairs of words make one half of a row's length, and the
groups of letters inside its words the other, so that near spellings are near each other.
"""

import html
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain, pairwise

import numpy as np

from svmtune.runtime.arrays import Features, Floats, Indices, sparse

LETTERS = "#"
"""It begins the term of a group of letters, and is part of no word."""

_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"  # Japanese and Chinese, where each sign counts as a word.
_PUNCTUATION = r"\s!-/:-@\[-`{-~\xa1-\xbf\u2000-\u206f\u3000-\u303f"
# `\w` would cut the words of Indian scripts and of Thai at every vowel sign.
_WORD = re.compile(rf"[^{_PUNCTUATION}{_UNSPACED}]+|[!?{_UNSPACED}]")
_TAG = re.compile(r"</?[A-Za-z][^<>]*>")
_GROUP_LENGTHS = (3, 4)
_MOST_TERMS, _MOST_TEXTS_COUNTED = 20_000, 10_000
_TEXTS_AT_ONCE = 2000
_POWER_STEPS = 3


@dataclass(frozen=True)
class Terms:
    """Compressed sparse rows, in NumPy's own arrays so that predicting needs no SciPy."""

    starts: Indices
    places: Indices
    values: Floats
    width: int

    @classmethod
    def of_levels(cls, levels: Indices, width: int) -> "Terms":
        """A 1 at each row's level. A row whose level is negative is empty."""
        known = levels[levels >= 0]
        return cls(np.r_[0, np.cumsum(levels >= 0)], known, np.ones(len(known)), width)

    def take(self, rows: Indices) -> "Terms":
        lengths = np.diff(self.starts)[rows]
        starts = np.r_[0, np.cumsum(lengths)]
        entries = np.repeat(self.starts[rows] - starts[:-1], lengths)
        entries += np.arange(len(entries))
        return Terms(starts, self.places[entries], self.values[entries], self.width)

    def spread(self, rows: Indices, n_rows: int) -> "Terms":
        """At these places among so many rows, of which the others are empty."""
        lengths = np.zeros(n_rows, np.int64)
        lengths[rows] = np.diff(self.starts)
        return Terms(np.r_[0, np.cumsum(lengths)], self.places, self.values, self.width)

    def times(self, weights: Floats) -> Floats:
        """Each row's sum of its terms' weights."""
        sums, is_filled = np.zeros(len(self.starts) - 1), np.diff(self.starts) > 0
        sums[is_filled] = np.add.reduceat(
            weights[self.places] * self.values, self.starts[:-1][is_filled]
        )
        return sums

    def matrix(self) -> Features:
        shape = len(self.starts) - 1, self.width
        return sparse.csr_matrix((self.values, self.places, self.starts), shape)


def words_of(text: str) -> list[str]:
    """In lower case, and without HTML's tags."""
    plain = html.unescape(_TAG.sub(" ", text))
    return _WORD.findall(unicodedata.normalize("NFKC", plain).casefold())


def is_phrase(text: str) -> bool:
    return " " in text or re.search(f"[{_UNSPACED}\u0e00-\u0eff]{{2}}", text) is not None


def vocabulary_of(texts: Counter[str]) -> tuple[tuple[str, ...], Floats]:
    """The commonest terms that are in two rows or more, and their inverse document frequencies."""
    counted = sorted(texts)[:: len(texts) // _MOST_TEXTS_COUNTED + 1]
    groups_of, rows_with = cache(_letter_groups), Counter[str]()
    for text in counted:
        words = words_of(text)
        own = {*words, *_pairs(words), *chain.from_iterable(map(groups_of, words))}
        rows_with.update(own if texts[text] == 1 else dict.fromkeys(own, texts[text]))
    recurring = sorted(term for term, count in rows_with.items() if count > 1)
    terms = sorted(sorted(recurring, key=rows_with.__getitem__, reverse=True)[:_MOST_TERMS])
    n_rows, counts = sum(map(texts.__getitem__, counted)), np.array([rows_with[t] for t in terms])
    return tuple(terms), 1 + np.log((1 + n_rows) / (1 + counts))


def tf_idf(texts: Sequence[str], terms: Sequence[str], idf: Floats) -> Terms:
    """A row for each text, of unit length unless it has no known word or no known letter group."""
    place_of = {term: place for place, term in enumerate(terms)}
    is_letters = np.array([term.startswith(LETTERS) for term in terms])

    def known(found: Iterable[str]) -> list[int]:
        return [place for place in map(place_of.get, found) if place is not None]

    @cache
    def of_word(word: str) -> list[int]:
        return known([word, *_letter_groups(word)])

    def of_text(text: str) -> list[int]:
        words = words_of(text)
        return [*known(_pairs(words)), *chain.from_iterable(map(of_word, words))]

    def weighted(some: Sequence[str]) -> tuple[Indices, Indices, Floats]:
        found = list(map(of_text, some))
        cells = np.repeat(np.arange(len(some)) * len(terms), list(map(len, found)))
        cells += np.fromiter(chain.from_iterable(found), np.int64, len(cells))
        cells, counts = np.unique(cells, return_counts=True)
        rows, places = np.divmod(cells, len(terms))
        values, halves = (1 + np.log(counts)) * idf[places], 2 * rows + is_letters[places]
        values /= np.sqrt(2 * np.bincount(halves, values**2))[halves]
        return (
            np.bincount(rows, minlength=len(some)),
            places.astype(np.int32),
            values.astype(np.float32),
        )

    firsts = range(0, max(len(texts), 1), _TEXTS_AT_ONCE)
    parts = (weighted(texts[first : first + _TEXTS_AT_ONCE]) for first in firsts)
    lengths, places, values = map(np.concatenate, zip(*parts, strict=True))
    return Terms(np.r_[0, np.cumsum(lengths)], places, values, len(terms))


def principal_directions(terms: Terms, count: int) -> Floats:
    """The leading right singular vectors, of shape (at most `count`, terms), by power iteration."""
    n_rows = len(terms.starts) - 1
    matrix = terms.take(np.arange(0, n_rows, n_rows // _MOST_TEXTS_COUNTED + 1)).matrix()
    basis = np.random.default_rng(0).normal(size=(terms.width, 2 * count)).astype(np.float32)
    for _ in range(_POWER_STEPS):
        basis = np.linalg.qr(matrix.T @ (matrix @ basis))[0]
    _, sizes, turns = np.linalg.svd(matrix @ basis, full_matrices=False)
    return np.asarray((turns @ basis.T)[sizes > 1e-3 * sizes[0]][:count], np.float64)


def _pairs(words: list[str]) -> Iterable[str]:
    return map(" ".join, pairwise(words))


def _letter_groups(word: str) -> list[str]:
    padded = f" {word} "
    return [
        LETTERS + padded[first : first + length]
        for length in _GROUP_LENGTHS
        for first in range(len(padded) - length + 1)
    ]
