"""The indexes that a worker keeps, within a byte budget."""

import time
from collections import OrderedDict
from collections.abc import Collection
from typing import NamedTuple, TypeVar, cast

from recallq.store.changes import Changes, Source
from worker.jobs.scope_index import ScopeIndex

S = TypeVar("S", bound=ScopeIndex)

_IDLE_SECONDS = 3600
_RESERVED_SECONDS = 10  # how long a load keeps its reservation without a step


class _Use(NamedTuple):
    nbytes: int
    at: float


class IndexCache:
    """One index for each scope, whichever jobs name it. The least recently used is evicted first.

    So that every load ends, however large it is and whatever is served meanwhile, two things are kept beside
    the budget: the indexes of one job that is still loading, and the latest index that alone is over it.
    """

    def __init__(self, changes: Changes, budget: int) -> None:
        self._changes, self._budget = changes, budget
        self._indexes: dict[tuple[type[ScopeIndex], str, Source], ScopeIndex] = {}
        self._keys: dict[ScopeIndex, tuple[type[ScopeIndex], str, Source]] = {}
        self._uses = OrderedDict[ScopeIndex, _Use]()
        self._nbytes = 0
        self._oversized: ScopeIndex | None = None
        self._loading: set[ScopeIndex] = set()
        self._reserved_until = 0.0

    def get(self, kind: type[S], revision: str, source: Source, width: int) -> S:
        """The scope's index, which is empty at first. Call `record_use` once it has been worked on."""
        key = kind, revision, source
        if key not in self._indexes:
            index = self._indexes[key] = kind(self._changes, source, width)
            self._keys[index] = key
        return cast(S, self._indexes[key])

    def record_use(self, indexes: Collection[ScopeIndex], *, loading: bool) -> None:
        """Take the sizes of one job's indexes, and evict others to make room for them."""
        now, used, oversized = time.monotonic(), set(indexes), self._oversized
        for index in used:
            self._uncount(index)
            use = self._uses[index] = _Use(index.nbytes, now)
            self._nbytes += use.nbytes
            if use.nbytes > self._budget:
                self._oversized = index
            elif index is self._oversized:
                self._oversized = None
        if now > self._reserved_until or not self._loading or used >= self._loading:
            self._loading, self._reserved_until = used if loading else set(), now + _RESERVED_SECONDS
        if oversized and oversized not in {self._oversized, *used, *self._loading}:
            self._evict(oversized)  # It has lost its place, and would push out all the others first.
        self._evict_idle(now)
        self._make_room(used)

    def _evict_idle(self, now: float) -> None:
        while self._uses:
            index, use = next(iter(self._uses.items()))
            if now - use.at < _IDLE_SECONDS:
                return
            self._evict(index)

    def _make_room(self, used: set[ScopeIndex]) -> None:
        beside = self._loading | ({self._oversized} if self._oversized else set())
        excess = self._nbytes - self._budget - sum(self._uses[index].nbytes for index in beside)
        evicted = []
        for index, use in self._uses.items():
            if excess <= 0:
                break
            if index not in used and index not in beside:
                evicted.append(index)
                excess -= use.nbytes
        for index in evicted:
            self._evict(index)

    def _evict(self, index: ScopeIndex) -> None:
        self._uncount(index)
        del self._indexes[self._keys.pop(index)]
        if index is self._oversized:
            self._oversized = None

    def _uncount(self, index: ScopeIndex) -> None:
        if use := self._uses.pop(index, None):
            self._nbytes -= use.nbytes
