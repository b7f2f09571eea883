"""Indexes that follow their scope's change log, kept within a byte budget."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import ClassVar, Generic, TypeVar

from cachetools import TTLCache

from recallq.memories import Fact, Skill
from recallq.store.changes import Changes, Log, Source
from worker.index.packing import unpack
from worker.models.embedder import Embedder, Vectors
from worker.models.lanes import OutOfTime
from worker.search.passages import Cut
from worker.search.pipeline import PassageIndex
from worker.selection.shortlist import MemoryIndex

_PAGE = 500
_BYTES_A_VERSION = 100  # in a set
_BYTES_A_FOLLOWER = 2048
_IDLE_SECONDS = 3600


class ScopeIndex(ABC):
    """A version never changes its content, so what an index holds can go missing but never go stale."""

    log: ClassVar[Log]
    index: MemoryIndex | PassageIndex

    def __init__(self, changes: Changes, source: Source, width: int) -> None:
        self.changes, self.source, self._width = changes, source, width
        self.indexed: set[int] = set()
        self._cursor: str | None = None
        self._to_load: list[int] = []

    @property
    def nbytes(self) -> int:
        versions = len(self.indexed) + len(self._to_load)
        return self.index.nbytes + _BYTES_A_VERSION * versions + _BYTES_A_FOLLOWER

    def catch_up(self, deadline: float) -> None:
        """Raises OutOfTime at the deadline. What was loaded stays, so the next call goes on from there."""
        # A memory that is edited during the load has gone from one version to another.
        if self._follow(deadline):
            self._follow(deadline)

    def _follow(self, deadline: float) -> bool:
        """Returns whether anything had changed."""
        cursor, changed = self.changes.since(self.source, self.log, self._cursor)
        if changed is None:
            changed = self.indexed.symmetric_difference(self.changes.versions(self.source, self.log))
        self._cursor, self._to_load = cursor, sorted(changed.union(self._to_load), reverse=True)
        while self._to_load:
            if time.monotonic() >= deadline:
                raise OutOfTime
            del self._to_load[-self._load(self._to_load[: -_PAGE - 1 : -1]) :]
        return bool(changed)

    def _drop(self, version: int) -> None:
        self.index.drop(version)
        self.indexed.discard(version)

    @abstractmethod
    def _load(self, versions: list[int]) -> int:
        """Bring the first of the versions up to date, and return how many that was."""


class ScopeMemories(ScopeIndex):
    log = "memories"
    index: MemoryIndex

    def __init__(self, changes: Changes, source: Source, width: int) -> None:
        super().__init__(changes, source, width)
        self.index = MemoryIndex()

    def put(self, version: int, memory: Fact | Skill, vectors: Vectors) -> None:
        if version not in self.indexed:
            self.index.put(version, memory, vectors)
            self.indexed.add(version)

    def _load(self, versions: list[int]) -> int:
        stored = self.changes.memories(self.source, versions)
        for version in self.indexed.intersection(versions).difference(found.version for found in stored):
            self._drop(version)
        for version, memory, vectors in stored:
            self.put(version, memory, unpack(vectors, self._width))
        return len(versions)


class ScopePassages(ScopeIndex):
    log = "passages"
    index: PassageIndex

    def __init__(self, changes: Changes, source: Source, width: int) -> None:
        super().__init__(changes, source, width)
        self.index = PassageIndex()

    def _load(self, versions: list[int]) -> int:
        documents = self.changes.documents(self.source, versions)
        for version, document in documents.items():
            if document is None:
                self._drop(version)
            elif version not in self.indexed:
                title, tags = document.fields.get("title", ""), document.fields.get("tags", ())
                cuts = [Cut.model_validate_json(cut) for cut in document.cuts]
                self.index.put(version, title, tags, cuts, unpack(document.vectors, self._width))
                self.indexed.add(version)
        return len(documents)


F = TypeVar("F", bound=ScopeIndex)


class IndexCache(Generic[F]):
    """Evicts the least recently used. An index that is larger than the whole budget is kept alone."""

    def __init__(self, kind: type[F], changes: Changes, budget: int) -> None:
        self._kind, self._changes = kind, changes
        self._cache = TTLCache[tuple[str, Source], F](
            budget, _IDLE_SECONDS, getsizeof=lambda scope: min(scope.nbytes, budget)
        )

    @contextmanager
    def using(self, source: Source, embedder: Embedder) -> Iterator[F]:
        name = embedder.spec.fingerprint, source
        scope = self._cache.pop(name, None) or self._kind(self._changes, source, embedder.width)
        try:
            yield scope
        finally:
            self._cache[name] = scope
