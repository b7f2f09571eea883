"""The index of one scope, which follows the scope's change log in short steps."""

import math
import time
from abc import ABC, abstractmethod
from datetime import datetime
from typing import ClassVar

from recallq.memories import Fact, Skill
from recallq.store.changes import Changes, Log, Source
from worker.index.packing import unpack
from worker.jobs.duplicates import DuplicateSearch
from worker.models.embedder import Vectors
from worker.search.passage_index import PassageIndex
from worker.search.passages import Cut
from worker.selection.memory_index import MemoryIndex

_PAGE = 500
_BYTES_A_VERSION = 100  # in a set
_BYTES_AN_INDEX = 2048


class ScopeIndex(ABC):
    """A version never changes its content, so what an index holds can go missing but never go stale."""

    log: ClassVar[Log]
    index: MemoryIndex | PassageIndex

    def __init__(self, changes: Changes, source: Source, width: int) -> None:
        self.changes, self.source, self.width = changes, source, width
        self.indexed: set[int] = set()
        self._cursor: str | None = None
        self._is_caught_up = False
        self._to_load: list[int] = []  # the next one last
        # While the log has lost the cursor, the scope's versions are listed and compared with `indexed`.
        self._listed_up_to: int | None = None
        self._unlisted: set[int] = set()

    @property
    def nbytes(self) -> int:
        versions = len(self.indexed) + len(self._to_load) + len(self._unlisted)
        return self.index.nbytes + _BYTES_A_VERSION * versions + _BYTES_AN_INDEX

    def is_at(self, cursor: str | None) -> bool:
        return self._is_caught_up and self._cursor == cursor

    def catch_up(self, until: float) -> bool:
        """Load what has changed, and return whether that is done. If not, the next call goes on from there.

        It stops at `until`, but not before it has done something.
        """
        self._is_caught_up = False
        if not self._work_off(until):
            return False
        # Twice, because a memory that is edited during the load has gone from one version to another.
        for _ in range(2):
            if not self._read_log():
                break
            if not self._work_off(until):
                return False
        self._is_caught_up = True
        return True

    def _read_log(self) -> bool:
        """Returns whether there is anything to do."""
        cursor, changed = self.changes.since(self.source, self.log, self._cursor)
        if changed is not None:
            self._to_load = sorted(changed, reverse=True)
        elif cursor != self._cursor:  # Both are None while nothing has been embedded.
            self._listed_up_to, self._unlisted = 0, set(self.indexed)
        self._cursor = cursor
        return self._has_work

    @property
    def _has_work(self) -> bool:
        return bool(self._to_load) or self._listed_up_to is not None

    def _work_off(self, until: float) -> bool:
        while self._has_work:
            if self._to_load:
                page = self._to_load[-_PAGE:]
                loaded = self._load(page[::-1])
                del self._to_load[-loaded:]
            elif self._listed_up_to is not None:
                self._list_after(self._listed_up_to)
            if time.monotonic() >= until:
                break
        return not self._has_work

    def _list_after(self, version: int) -> None:
        page = self.changes.version_page(self.source, self.log, version)
        self._listed_up_to = page[-1] if page else None
        if page:
            self._unlisted.difference_update(page)
            self._to_load = [version for version in reversed(page) if version not in self.indexed]
        else:
            self._to_load, self._unlisted = list(self._unlisted), set()  # Loading them finds them gone.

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
        # Of the memories that this worker embeds itself: the rows so far, and those that gave no vector.
        self.partly_embedded: dict[int, list[Vectors]] = {}
        self.unembeddable: set[int] = set()
        self.duplicate_search: DuplicateSearch | None = None  # one that is under way

    def put(self, version: int, memory: Fact | Skill, vectors: Vectors) -> None:
        if version not in self.indexed:
            self.index.put(version, memory, vectors)
            self.indexed.add(version)

    def _load(self, versions: list[int]) -> int:
        stored, count = self.changes.memory_page(self.source, versions)
        for version in self.indexed.intersection(versions[:count]).difference(one.version for one in stored):
            self._drop(version)
        for version, memory, vectors in stored:
            self.put(version, memory, unpack(vectors, self.width))
        return count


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
                fields = document.fields
                cuts = [Cut.model_validate_json(cut) for cut in document.cuts]
                vectors = unpack(document.vectors, self.width)
                title, tags, expiry = (
                    fields.get("title", ""),
                    fields.get("tags", ()),
                    fields.get("expires_at"),
                )
                expires = datetime.fromisoformat(expiry).timestamp() if expiry else math.inf
                self.index.put(version, title, tags, cuts, vectors, fields["id"], expires)
                self.indexed.add(version)
        return len(documents)
