"""BM25 over rows of text: how text becomes terms, and how terms become scores.

Tantivy supplies the analyzer but not the index. Its statistics count deleted rows until a merge, so scores
would depend on the history of writes, and each index costs about a megabyte however small it is.
"""

import re
import unicodedata
from array import array
from collections.abc import Iterable, Sequence
from itertools import filterfalse

import numpy as np
from numpy.typing import NDArray
from tantivy import Filter, TextAnalyzerBuilder, Tokenizer

Mask = NDArray[np.bool_]
Numbers = NDArray[np.int64]
Scores = NDArray[np.float64]

_K1 = 1.2
_B = 0.75
_REMEMBERED_WORDS = 100_000
_ROW_BITS = 2**14 - 1

_ACCENT = re.compile("[\u0300-\u036f]")
# Scripts without spaces between words: Thai and Lao, kana, Han, and Hangul, whose particles attach.
_UNSPACED = re.compile("[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U000323af]+")
_IDENTIFIER = re.compile(r"(?<![^\W_])[^\W_]++(?:[-_.:/]++[^\W_]++)+")
_STEMS = (
    TextAnalyzerBuilder(Tokenizer.simple())
    .filter(Filter.ascii_fold())
    .filter(Filter.stopword("english"))
    .filter(Filter.stemmer("english"))
    .build()
)
# Rare in statements and common in questions, so BM25 would take them for the query's best terms.
_ASKING = re.compile(
    "how|what|when|where|which|who|why|do|does|did|am|were|has|have|had|can|could|should|would"
    "|i|me|my|we|us|our|you|your"
)


def terms_of(word: str) -> list[str]:
    """Stems, identifiers such as `err_conn-42` whole, and CJK characters alone and in pairs."""
    terms: list[str] = []
    if word.isascii():
        word = word.lower()
    else:
        word = unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFKD", word).casefold()))
        for run in _UNSPACED.findall(word):
            terms += [*run, *(run[start : start + 2] for start in range(len(run) - 1))]
        word = _UNSPACED.sub(" ", word)
    return terms + _STEMS.analyze(word) + _IDENTIFIER.findall(word)


class Vocabulary(dict[str, bytes]):
    """Packs text into its terms' hashes. Analysing each distinct word once is what makes it fast."""

    def __missing__(self, word: str) -> bytes:
        if len(self) >= _REMEMBERED_WORDS:
            self.clear()
        packed = self[word] = array("q", [hash(term) & ~_ROW_BITS for term in terms_of(word)]).tobytes()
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


def _is_asking(word: str) -> bool:
    return bool(_ASKING.fullmatch(word.strip("?!.,").lower())) and (word == "I" or not word.isupper())


def bm25(query: str, parts: Sequence[tuple[Postings, Mask]], *, relative: bool = False) -> list[Scores]:
    """Score each part's rows. Only the live rows, which its mask names, count towards the statistics.

    A `relative` score is 1 for a row of average length that holds each of the query's terms once.
    """
    query = " ".join(filterfalse(_is_asking, query.split()))
    # The query's own order fixes the order of the sums; the order of hashes differs between processes.
    hashes = np.frombuffer(Vocabulary().pack(query), np.int64)
    terms = hashes[np.sort(np.unique(hashes, return_index=True)[1])]
    size = length = 0
    holders = np.zeros(len(terms), np.int64)
    for postings, live in parts:
        term_of, rows, _ = postings.lookup(terms)
        holders += np.bincount(term_of[live[rows]], minlength=len(terms))
        size += int(np.count_nonzero(live))
        length += int(postings.lengths[live].sum())
    rarity = np.log1p((size - holders + 0.5) / (holders + 0.5))
    if relative:
        rarity /= rarity.sum()

    scores = []
    for postings, _ in parts:
        term_of, rows, counts = postings.lookup(terms)
        damping = _K1 * (1 - _B + _B * postings.lengths[rows] * size / max(length, 1))
        weights = rarity[term_of] * counts * (_K1 + 1) / (counts + damping)
        scores.append(np.bincount(rows, weights, len(postings.lengths)).astype(np.float64, copy=False))
    return scores
