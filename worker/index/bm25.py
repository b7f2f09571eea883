"""BM25 over rows of text.

Tantivy supplies the analyzer but not the index. Its statistics count deleted rows until a merge, so scores
would depend on the history of writes, and each index costs about a megabyte however small it is.
"""

from array import array
from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from worker.index.terms import Language, terms_of, without_stop_words

Mask = NDArray[np.bool_]
Numbers = NDArray[np.int64]
Scores = NDArray[np.float64]

_K1 = 1.2
_B = 0.75
_REMEMBERED_WORDS = 100_000
_ROW_BITS = 2**14 - 1


class Vocabulary(dict[str, bytes]):
    """Packs text into its terms' hashes. Analysing each distinct word once is what makes it fast."""

    def __init__(self, language: Language) -> None:
        self.language = language

    def __missing__(self, word: str) -> bytes:
        if len(self) >= _REMEMBERED_WORDS:
            self.clear()
        packed = self[word] = array(
            "q", [hash(term) & ~_ROW_BITS for term in terms_of(word, self.language)]
        ).tobytes()
        return packed

    def pack(self, text: str) -> bytes:
        return b"".join(map(self.__getitem__, text.split()))


class Postings:
    """For each term of a fixed list of at most 16,384 texts, the rows that hold it and how often."""

    def __init__(self, texts: Iterable[str], vocabulary: Vocabulary) -> None:
        packed, lengths = bytearray(), []
        for terms in map(vocabulary.pack, texts):
            packed += terms
            lengths.append(len(terms) // 8)
        # A hash leaves its low bits free for the row, so one sort in place orders both.
        cells = np.frombuffer(packed, np.int64)
        cells |= np.arange(len(lengths), dtype=np.uint16).repeat(lengths)
        cells.sort()
        edges = _edges(cells)
        self._counts = np.diff(edges).clip(max=255).astype(np.uint8)
        cells = cells[edges[:-1]]
        self._rows = (cells & _ROW_BITS).astype(np.uint16)
        cells &= ~_ROW_BITS
        self._starts = _edges(cells)
        self._terms = cells[self._starts[:-1]]
        self.lengths = np.array(lengths)
        self.nbytes = sum(column.nbytes for column in vars(self).values())
        self.language = vocabulary.language

    def lookup(self, terms: Numbers) -> tuple[Numbers, NDArray[np.uint16], NDArray[np.uint8]]:
        """Every posting of `terms`, in their order: the term's position among them, the row, the count."""
        starts = self._starts[self._terms.searchsorted(terms, "left")]
        sizes = self._starts[self._terms.searchsorted(terms, "right")] - starts
        term_of = np.arange(len(terms)).repeat(sizes)
        cells = np.arange(len(term_of)) + (starts - sizes.cumsum() + sizes)[term_of]
        return term_of, self._rows[cells], self._counts[cells]


def _edges(ordered: Numbers) -> NDArray[np.int32]:
    """Where each run of equal values starts, and where the last one ends."""
    is_edge = np.ones(len(ordered) + 1, np.bool_)
    is_edge[1:-1] = ordered[1:] != ordered[:-1]
    return np.flatnonzero(is_edge).astype(np.int32)


@lru_cache(16)  # A turn puts each of its requests to the facts and to the skills.
def _query_terms(query: str, language: Language) -> Numbers:
    # The query's own order fixes the order of the sums; the order of hashes differs between processes.
    hashes = array("q", Vocabulary(language).pack(without_stop_words(query, language)))
    return np.fromiter(dict.fromkeys(hashes), np.int64)


def bm25(
    query: str, parts: Sequence[tuple[Postings, Mask]], language: Language, *, relative: bool = False
) -> list[Scores]:
    """Score each part's rows. Only the live rows, which its mask names, count towards the statistics.

    A `relative` score is 1 for a row of average length that holds each of the query's terms once.
    """
    terms = _query_terms(query, language)
    size = length = 0
    holders = np.zeros(len(terms), np.int64)
    found = [postings.lookup(terms) for postings, _ in parts]
    for (postings, live), (term_of, rows, _) in zip(parts, found, strict=True):
        holders += np.bincount(term_of[live[rows]], minlength=len(terms))
        size += int(np.count_nonzero(live))
        length += int(postings.lengths[live].sum())
    rarity = np.log1p((size - holders + 0.5) / (holders + 0.5))
    if relative:
        rarity /= rarity.sum()

    scores = []
    for (postings, _), (term_of, rows, counts) in zip(parts, found, strict=True):
        damping = _K1 * (1 - _B + _B * postings.lengths[rows] * size / max(length, 1))
        weights = rarity[term_of] * counts * (_K1 + 1) / (counts + damping)
        scores.append(np.bincount(rows, weights, len(postings.lengths)).astype(np.float64, copy=False))
    return scores
