"""What a worker's index reads to follow one scope in one revision."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

from recallq import limits
from recallq.memories import Fact, Skill
from recallq.store import records
from recallq.store.script import Script

Log = Literal["memories", "passages"]


class Source(NamedTuple):
    generation: str
    epoch: str


class StoredMemory(NamedTuple):
    version: int
    memory: Fact | Skill
    vectors: bytes


class Gaps(NamedTuple):
    """How many memories lack vectors, and the newest of their versions."""

    total: int
    waiting: list[int]
    parked: list[int]


class StoredDocument(NamedTuple):
    fields: dict[str, Any]
    cuts: list[bytes]
    vectors: bytes


class Changes:
    def __init__(self, script: Script) -> None:
        self._script = script

    def since(self, source: Source, log: Log, cursor: str | None) -> tuple[str | None, set[int] | None]:
        """The newest cursor and the versions changed since `cursor`, or None if the log has lost it."""
        newest, entries = self._script("changes.since", **source._asdict(), log=log, cursor=cursor)
        changed = None if entries is None else {int(entry) for entry in entries if entry.isdigit()}
        return newest and newest.decode(), changed

    def version_page(self, source: Source, log: Log, after: int) -> list[int]:
        """The next few of the versions that an index should hold once they are embedded, in order."""
        return list(map(int, self._script("changes.versions", **source._asdict(), log=log, after=str(after))))

    def versions(self, source: Source, log: Log) -> Iterator[int]:
        after = 0
        while page := self.version_page(source, log, after):
            yield from page
            after = page[-1]

    def gaps(self, source: Source, log: Log, most_from_bulk: int) -> Gaps:
        """Bulk work counts as `waiting` only while the total is at most `most_from_bulk`."""
        total, embed, bulk, parked = self._script(
            "loading.gaps", **source._asdict(), log=log, most_from_bulk=most_from_bulk
        )
        return Gaps(total, list(map(int, embed + bulk)), list(map(int, parked)))

    def memory_page(
        self, source: Source, versions: Sequence[int], *, unembedded: bool = False
    ) -> tuple[list[StoredMemory], int]:
        """The live, embedded facts and skills among the first of the versions, and how many were looked at.

        Skills come without their bodies. With `unembedded`, those without vectors come too.
        """
        first = list(map(str, versions[: limits.PAGE]))
        page, count = self._script(
            "loading.memories", **source._asdict(), versions=first, unembedded=unembedded
        )
        return [
            StoredMemory(int(version), records.decode_short(record), rows or b"")
            for version, record, rows in page
        ], count

    def memories(
        self, source: Source, versions: Sequence[int], *, unembedded: bool = False
    ) -> list[StoredMemory]:
        stored: list[StoredMemory] = []
        while versions:
            page, count = self.memory_page(source, versions, unembedded=unembedded)
            stored += page
            versions = versions[count:]
        return stored

    def documents(self, source: Source, versions: Sequence[int]) -> dict[int, StoredDocument | None]:
        """The first of the versions, and as many more as fit a page. None is gone, or not yet embedded."""
        page = self._passages(source, versions, 0)
        return {
            version: self._whole(source, version, *first) if first else None
            for version, first in zip(versions, page, strict=False)
        }

    def _passages(self, source: Source, versions: Sequence[int], first: int) -> Any:
        return self._script(
            "loading.passages", **source._asdict(), versions=list(map(str, versions)), first=first
        )

    def _whole(
        self, source: Source, version: int, record: bytes, total: int, cuts: list[bytes], vectors: bytes
    ) -> StoredDocument | None:
        pages = [vectors]
        while len(cuts) < total:
            [more] = self._passages(source, [version], len(cuts))
            if not more:
                return None
            cuts += more[2]
            pages.append(more[3])
        return StoredDocument(records.fields_of(record), cuts, b"".join(pages))
