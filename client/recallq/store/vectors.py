"""Claiming memories to embed, and committing their vectors and passages."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from recallq.fields import Record
from recallq.memories import Fact, Skill
from recallq.store import records
from recallq.store.leases import Lease
from recallq.store.script import Script


class ClaimedMemory(NamedTuple):
    epoch: str
    version: str
    header: str  # of its record
    memory: Fact | Skill
    size: int


class ClaimedDocument(NamedTuple):
    """A document's next window of UTF-8, from byte `first`. `cursor` is None at its start."""

    epoch: str
    version: str
    header: str  # of its record
    title: str
    window: bytes
    first: int
    cursor: bytes | None
    length: int


class Parked(Record):
    generation: str
    scope: str
    id: str
    reason: str


def _about(lease: Lease, claimed: ClaimedMemory | ClaimedDocument) -> dict[str, Any]:
    return {**lease.fence, "epoch": claimed.epoch, "version": claimed.version}


class EmbeddingWork:
    """Every commit is fenced by the lease: no vector reaches a memory that has gone or has other text."""

    def __init__(self, script: Script) -> None:
        self._script = script

    def claim(self, lease: Lease, size: int, window: int) -> list[ClaimedMemory | ClaimedDocument]:
        """Claim about `size` bytes of memories. There are none while Redis lacks room for vectors."""
        claimed: list[ClaimedMemory | ClaimedDocument] = []
        for epoch, version, record, text, first, cursor, length in self._script(
            "vectors.claim", **lease.fence, bytes=size, window=window
        ):
            lease.items.append((epoch.decode(), version.decode()))
            item = epoch.decode(), version.decode(), record[: records.HEADER].decode()
            if text is None:
                claimed.append(ClaimedMemory(*item, records.decode_short(record), len(record)))
            else:
                title = records.fields_of(record).get("title", "")
                claimed.append(ClaimedDocument(*item, title, text, first, cursor, length))
        return claimed

    def save(self, lease: Lease, embedded: Sequence[tuple[ClaimedMemory, bytes]]) -> None:
        items = [(claimed.epoch, claimed.version, claimed.header) for claimed, _ in embedded]
        self._script("vectors.save", [vectors for _, vectors in embedded], **lease.fence, items=items)

    def missing(self, lease: Lease, document: ClaimedDocument, digests: Sequence[str]) -> list[str]:
        """The digests of the passages that were never embedded, before or since an edit."""
        missing = self._script("vectors.missing_passages", **_about(lease, document), digests=digests)
        return [digest.decode() for digest in missing]

    def save_passages(
        self,
        lease: Lease,
        document: ClaimedDocument,
        vectors: Mapping[str, bytes],
        cuts: Sequence[tuple[str, str]] | None = None,
        next_window: tuple[int, str] | None = None,
    ) -> None:
        """Store vectors by digest.

        `cuts` (digest and JSON) complete the window. Cutting then goes on at `next_window` (byte and
        cursor); without one the document becomes searchable.
        """
        byte, cursor = next_window or (None, None)
        self._script(
            "vectors.save_passages",
            vectors.values(),
            **_about(lease, document),
            header=document.header,
            first=document.first,
            read=document.first + len(document.window),
            digests=list(vectors),
            cuts=None if cuts is None else [digest + cut for digest, cut in cuts],
            byte=byte,
            cursor=cursor,
        )

    def park(self, lease: Lease, claimed: ClaimedMemory | ClaimedDocument, reason: str) -> None:
        self._script("vectors.park", **_about(lease, claimed), reason=reason)

    def parked(self, generation: str | None = None, limit: int = 20) -> list[Parked]:
        """The first few, of one generation or of all the live ones."""
        return [
            Parked(generation=generation, scope=scope, id=records.fields_of(record)["id"], reason=reason)
            for generation, scope, record, reason in self._script(
                "vectors.parked", generation=generation, limit=limit
            )
        ]

    def retry(self) -> int:
        """Requeue everything that is parked now, and return how much that was."""
        total, before = 0, b""
        while True:
            retried, before = self._script("vectors.retry", once=True, before=before.decode())
            if not retried:
                return total
            total += retried

    def backfill(self, generation: str) -> bool:
        """Queue a page of the memories that are older than a revision. Returns whether there was one."""
        return bool(self._script("revisions.backfill", generation=generation))
