"""One scope's rows in a worker's memory, searched exactly by cosine and by BM25.

Rows live in segments of bounded size that are never edited, only masked and rebuilt, so a write costs the
change and not the corpus. A score depends on the live rows alone, and ties go to the lower version and row,
so no result depends on the order of puts and drops. An index is for one thread at a time.
"""

import math
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from worker.index.bm25 import Mask, Postings, Scores, Vocabulary, bm25
from worker.index.terms import Language

T = TypeVar("T")
Vectors = NDArray[np.float32]

_SEGMENT_ROWS = 4096
_SEGMENT_ITEM_BYTES = 2 * 1024 * 1024  # keeps building one segment's postings under about 100 ms
_DEAD_SHARE = 1 / 8  # of a segment's rows; past it, the segment is rebuilt without them
_FUSION_OFFSET = 60

# What Python's own objects add to the arrays and the items, measured as resident memory.
_SEGMENT_BYTES = 3000
_RUN_BYTES = 350
_ROW_BYTES = 50


class Hit(NamedTuple, Generic[T]):
    version: int
    row: int  # its position among that version's rows
    item: T
    score: float
    vector: Vectors


class _Run(NamedTuple, Generic[T]):
    """Consecutive rows of one version: all of them, unless they fill more than a segment."""

    version: int
    first_row: int
    items: tuple[T, ...]
    tags: tuple[str, ...]
    expires: float  # in seconds since the epoch
    nbytes: int  # without the vectors


_Batch = list[tuple[_Run[T], Vectors]]


class _Segment(Generic[T]):
    def __init__(self, batch: _Batch[T]) -> None:
        runs = [run for run, _ in batch]
        sizes = np.array([len(run.items) for run in runs])
        starts = sizes.cumsum() - sizes
        self.runs = {run.version: (start, run) for start, run in zip(starts.tolist(), runs, strict=True)}
        self.vectors = np.concatenate([vectors for _, vectors in batch])
        self.versions = np.repeat([run.version for run in runs], sizes)
        self.rows = np.arange(sizes.sum()) + np.repeat([run.first_row for run in runs] - starts, sizes)
        self.live = np.ones(len(self.vectors), np.bool_)
        self.size = len(self.live)
        self.postings: Postings | None = None
        self.item_bytes = sum(run.nbytes for run in runs)
        self._expires = np.repeat([run.expires for run in runs], sizes)
        tag_sets: dict[tuple[str, ...], int] = {}
        self._tag_set_of = np.repeat([tag_sets.setdefault(run.tags, len(tag_sets)) for run in runs], sizes)
        self._tag_sets = list(tag_sets)

    @property
    def nbytes(self) -> int:
        postings = self.postings.nbytes if self.postings else 0
        return _SEGMENT_BYTES + self.vectors.nbytes + self.item_bytes + postings

    def drop(self, version: int) -> None:
        start, run = self.runs.pop(version)
        self.live[start : start + len(run.items)] = False
        self.size -= len(run.items)
        self.item_bytes -= run.nbytes

    def run(self, version: int) -> tuple[_Run[T], Vectors]:
        start, run = self.runs[version]
        return run, self.vectors[start : start + len(run.items)]

    def eligible(self, tags: frozenset[str]) -> Mask:
        current = self.live & (self._expires > time.time())
        if not tags:
            return current
        tagged: Mask = np.array([not tags.isdisjoint(own) for own in self._tag_sets])[self._tag_set_of]
        return current & tagged

    def has_postings(self, language: Language) -> bool:
        return self.postings is not None and self.postings.language == language

    def read(self, text_of: Callable[[T], str], vocabulary: Vocabulary) -> Postings:
        """The postings, built at first use."""
        if self.postings is None or not self.has_postings(vocabulary.language):
            texts = [""] * len(self.live)
            for start, run in self.runs.values():
                texts[start : start + len(run.items)] = map(text_of, run.items)
            self.postings = Postings(texts, vocabulary)
        return self.postings


class Index(Generic[T]):
    """Items with a vector each. `size_of` gives the bytes an item holds, if that is more than its text."""

    def __init__(self, text_of: Callable[[T], str], size_of: Callable[[T], int] | None = None) -> None:
        self._text_of = text_of
        self._size_of = size_of or (lambda item: sys.getsizeof(item) + sys.getsizeof(text_of(item)))
        self._segments: list[_Segment[T]] = []
        self._waiting: dict[int, tuple[_Run[T], Vectors]] = {}
        self._vocabulary: Vocabulary | None = None  # kept between the steps of `prepare`
        self._waiting_rows = 0
        self._waiting_bytes = 0  # without the vectors

    @staticmethod
    def joined(indexes: Sequence["Index[T]"]) -> "Index[T]":
        """One ranking, with one set of BM25 statistics, over indexes that share no version.

        It copies nothing. Only read it, and do so before the next write to any of them.
        """
        view = Index(indexes[0]._text_of)
        for index in indexes:
            index._settle()
            view._segments += index._segments
        return view

    def __contains__(self, version: int) -> bool:
        return version in self._waiting or any(version in segment.runs for segment in self._segments)

    def __len__(self) -> int:
        return self._waiting_rows + sum(segment.size for segment in self._segments)

    @property
    def nbytes(self) -> int:
        waiting = self._waiting_bytes + sum(vectors.nbytes for _, vectors in self._waiting.values())
        return _SEGMENT_BYTES + waiting + sum(segment.nbytes for segment in self._segments)

    def put(
        self,
        version: int,
        items: Sequence[T],
        vectors: Vectors,
        tags: Sequence[str] = (),
        expires: float = math.inf,
    ) -> None:
        """Add a version, one item for each row of `vectors`, in place of any rows it had.

        From the time that it `expires`, no query finds it.
        """
        if len(items) != len(vectors):
            raise ValueError(f"{len(items)} items need as many vectors, not {len(vectors)}")
        self.drop(version)
        overhead = _RUN_BYTES + sum(map(sys.getsizeof, tags))
        for first in range(0, len(items), _SEGMENT_ROWS):
            some = tuple(items[first : first + _SEGMENT_ROWS])
            nbytes = overhead + _ROW_BYTES * len(some) + sum(map(self._size_of, some))
            own = np.array(vectors[first : first + _SEGMENT_ROWS], np.float32)
            self._waiting[version] = _Run(version, first, some, tuple(tags), expires, nbytes), own
            self._waiting_rows += len(some)
            self._waiting_bytes += nbytes
            if self._waiting_rows >= _SEGMENT_ROWS or self._waiting_bytes >= _SEGMENT_ITEM_BYTES:
                self._settle()

    def drop(self, version: int) -> None:
        """Remove a version's rows, if it has any."""
        if version in self._waiting:
            self._settle()
        for segment in [segment for segment in self._segments if version in segment.runs]:
            segment.drop(version)
        while worn := next((s for s in self._segments if s.size < len(s.live) * (1 - _DEAD_SHARE)), None):
            self._add_segment(self._dissolve(worn))

    def vectors(self, version: int) -> Vectors:
        """A version's vectors, in the order of its rows. An unknown version is a KeyError."""
        self._settle()
        runs = [segment.run(version) for segment in self._segments if version in segment.runs]
        if not runs:
            raise KeyError(version)
        return np.concatenate([vectors for _, vectors in sorted(runs, key=lambda run: run[0].first_row)])

    def prepare(self, until: float, language: Language = "english") -> bool:
        """Build missing BM25 postings, one segment's at least, until that time. Returns whether all exist."""
        self._settle()
        if self._vocabulary is None or self._vocabulary.language != language:
            self._vocabulary = Vocabulary(language)
        vocabulary = self._vocabulary
        missing = [segment for segment in self._segments if not segment.has_postings(language)]
        while missing:
            missing.pop().read(self._text_of, vocabulary)
            if time.monotonic() >= until:
                break
        self._vocabulary = vocabulary if missing else None
        return not missing

    def rows(self) -> Iterator[Hit[T]]:
        """Every row, by version. Read them before a write."""
        self._settle()
        return self._rank([np.ones(len(segment.live)) for segment in self._segments], 0, frozenset())

    def by_cosine(self, query_vector: Vectors, tags: Sequence[str] = ()) -> Iterator[Hit[T]]:
        """The rows that have any of `tags`, nearest first, ranked as they are read. Read before a write."""
        self._settle()
        query = np.asarray(query_vector, np.float32)
        # A matrix product would round a row differently depending on where it lies.
        cosines = [np.vecdot(segment.vectors, query) for segment in self._segments]
        return self._rank(cosines, -np.inf, frozenset(tags))

    def by_bm25(
        self, text: str, tags: Sequence[str] = (), *, language: Language = "english", relative: bool = False
    ) -> Iterator[Hit[T]]:
        """The rows that share a term with `text`, best first by BM25. Otherwise like `by_cosine`."""
        self._settle()
        vocabulary = Vocabulary(language)
        parts = [(segment.read(self._text_of, vocabulary), segment.live) for segment in self._segments]
        return self._rank(bm25(text, parts, language, relative=relative), 0, frozenset(tags))

    def _rank(self, by_segment: Sequence[Scores], floor: float, tags: frozenset[str]) -> Iterator[Hit[T]]:
        if not self._segments:
            return
        scores = np.concatenate(by_segment)
        eligible = np.concatenate([segment.eligible(tags) for segment in self._segments])
        versions = np.concatenate([segment.versions for segment in self._segments])
        rows = np.concatenate([segment.rows for segment in self._segments])
        ends = np.cumsum([len(part) for part in by_segment])
        left = np.flatnonzero(eligible & (scores > floor))  # NaN is above no floor
        page_size = 64
        while len(left):
            rest = scores[left]
            kth = max(len(left) - page_size, 0)
            leading = rest >= np.partition(rest, kth)[kth]
            page = left[leading]
            page = page[np.lexsort((rows[page], versions[page], -scores[page]))]
            columns = ends.searchsorted(page, "right"), versions[page], rows[page], scores[page]
            for home, version, row, score in zip(*(column.tolist() for column in columns), strict=True):
                segment = self._segments[home]
                start, run = segment.runs[version]
                offset = row - run.first_row
                yield Hit(version, row, run.items[offset], score, segment.vectors[start + offset])
            left = left[~leading]
            page_size *= 8

    def _settle(self) -> None:
        self._add_segment(list(self._waiting.values()))
        self._waiting = {}
        self._waiting_rows = self._waiting_bytes = 0

    def _add_segment(self, batch: _Batch[T]) -> None:
        """Absorb the segments of a like size, which keeps them few and copies a row only a few times."""
        if not batch:
            return
        size = sum(len(vectors) for _, vectors in batch)
        room = _SEGMENT_ITEM_BYTES - sum(run.nbytes for run, _ in batch)
        for other in sorted(self._segments, key=lambda segment: segment.size):
            if other.size <= min(2 * size, _SEGMENT_ROWS - size) and other.item_bytes <= room:
                room -= other.item_bytes
                batch += self._dissolve(other)
                size += other.size
        self._segments.append(_Segment(batch))

    def _dissolve(self, segment: _Segment[T]) -> _Batch[T]:
        self._segments.remove(segment)
        return [segment.run(version) for version in segment.runs]


def fuse(*rankings: Sequence[Hit[T]]) -> list[Hit[T]]:
    """Reciprocal-rank fusion: each row once, best first, with its fused score. Ties keep their order."""
    fused: dict[tuple[int, int], Hit[T]] = {}
    for ranking in rankings:
        for rank, hit in enumerate(ranking, 1):
            so_far = fused.get((hit.version, hit.row))
            score = 1 / (_FUSION_OFFSET + rank) + (so_far.score if so_far else 0)
            fused[hit.version, hit.row] = hit._replace(score=score)
    return sorted(fused.values(), key=lambda hit: -hit.score)
