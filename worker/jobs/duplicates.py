"""Finding the facts that are very near each other, for a person to review."""

import re
import time

import numpy as np

from worker.index.vectors import Index
from worker.selection.memory_index import MemoryIndex, distinct, text_vector
from worker.selection.related import NEAR_COPY_COSINE

_NUMBER = re.compile(r"\d+")
_PAIRS_AT_ONCE = 4_000_000


class DuplicateSearch:
    """Compares every pair, in short steps. It copies the vectors, so the index may change between them."""

    def __init__(self, index: MemoryIndex, last_version: int) -> None:
        self.last_version = last_version  # It has all that was written up to this one.
        self.groups: list[list[int]] = []  # of versions
        self._versions, rows, numbers = [], [], []
        for hit in distinct(Index.joined([index.facts, index.pinned]).rows()):
            self._versions.append(hit.version)
            rows.append(text_vector(hit.item, hit.vector))
            numbers.append(hash(frozenset(_NUMBER.findall(hit.item.whole))))
        self._vectors = np.array(rows)
        self._numbers = np.array(numbers)  # Vectors hardly tell "room 7" from "room 8".
        self._ungrouped = np.ones(len(rows), np.bool_)
        self._compared = 0

    def advance(self, until: float) -> bool:
        """Go on until that time, but not without doing something. Returns whether `groups` is whole."""
        while left := len(self._versions) - self._compared:
            self._compare(min(left, 1 + _PAIRS_AT_ONCE // left))
            if time.monotonic() >= until:
                break
        return self._compared == len(self._versions)

    def _compare(self, count: int) -> None:
        """Compare the next facts with all that follow them."""
        first, ungrouped = self._compared, self._ungrouped
        close = self._vectors[first : first + count] @ self._vectors[first:].T >= NEAR_COPY_COSINE
        close &= self._numbers[first : first + count, None] == self._numbers[first:]
        for row in np.flatnonzero(np.count_nonzero(close, axis=1) > 1):
            members = first + np.flatnonzero(close[row] & ungrouped[first:])
            if ungrouped[first + row] and len(members) > 1:
                ungrouped[members] = False
                self.groups.append([self._versions[at] for at in members])
        self._compared += count
