"""Reading memories back: one, a page of them, or how many there are."""

import re
from collections.abc import Sequence
from functools import partial
from typing import Any

from recallq import limits
from recallq.errors import InvalidInput
from recallq.fields import distinct_tags
from recallq.memories import Kind, Memory
from recallq.store import records
from recallq.store.script import Script

_CURSOR = re.compile("[0-9]{50}")
_PAGE_BYTES = 8 * limits.MIB


def _filters(kind: Kind | None, tags: Sequence[str]) -> dict[str, Any]:
    return {"kind": kind and kind[0], "tags": dict.fromkeys(distinct_tags(tags), True) or None}


class Listing:
    def __init__(self, script: Script) -> None:
        self._script = script

    def get(self, scope: str, memory_id: str) -> Memory | None:
        found = self._script("listing.get", scope=scope, id=memory_id)
        return self._whole(scope, *found) if found else None

    def _whole(self, scope: str, record: bytes, *document: Any) -> Memory | None:
        """A long text comes in pieces. If it is edited between two of them, the new one is read."""
        if not document:
            return records.decode(record)
        start, length, epoch, version = document
        pieces = [start] + [
            self._script("listing.text", epoch=epoch.decode(), version=version.decode(), offset=offset)[0]
            for offset in range(len(start), length, len(start))
        ]
        if not all(pieces):
            return self.get(scope, records.fields_of(record)["id"])
        return records.decode(record, b"".join(pieces))

    def page(
        self,
        scope: str,
        cursor: str | None,
        limit: int,
        kind: Kind | None = None,
        tags: Sequence[str] = (),
        newest_first: bool = False,
    ) -> tuple[list[Memory], str | None]:
        """Memories by `created_at` that have any of the tags, and a cursor if there may be more."""
        if cursor and not _CURSOR.fullmatch(cursor):
            raise InvalidInput("cursor: must come from the previous page")
        read = partial(
            self._script, "listing.page", scope=scope, newest_first=newest_first, **_filters(kind, tags)
        )
        memories: list[Memory] = []
        size = 0
        while True:
            page, after = read(cursor=cursor or None, limit=limit - len(memories))
            memories += filter(None, (self._whole(scope, *found) for found in page))
            size += sum(len(record) + (document[1] if document else 0) for record, *document in page)
            cursor = after and after.decode()
            if not cursor or len(memories) == limit or size > _PAGE_BYTES:
                return memories, cursor

    def count(self, scope: str, kind: Kind | None = None, tags: Sequence[str] = ()) -> int:
        read = partial(self._script, "listing.count", scope=scope, **_filters(kind, tags))
        total, cursor = read()
        while cursor:
            more, cursor = read(cursor=cursor.decode())
            total += more
        return int(total)

    def scope_page(self, cursor: str | None, limit: int) -> tuple[list[str], str | None]:
        page = self._script("scopes.page", after=cursor or "", limit=limit + 1)
        scopes = [scope.decode() for scope in page]
        return scopes[:limit], scopes[limit - 1] if len(scopes) > limit else None
